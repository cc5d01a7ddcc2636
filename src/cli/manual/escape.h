#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

namespace utrace::cli {

// `text` with each of these characters replaced.
inline std::string escaped(std::string_view text,
                           std::initializer_list<std::pair<char, std::string_view>> escapes) {
  std::string result;
  for (const char& character : text) {
    std::string_view written(&character, 1);
    for (const auto& [from, to] : escapes) {
      if (from == character) written = to;
    }
    result += written;
  }
  return result;
}

}  // namespace utrace::cli
