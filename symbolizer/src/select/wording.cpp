#include "select/wording.h"

namespace utrace::symbolizer {

std::string first_few(const std::vector<std::string>& names) {
  constexpr std::size_t kShown = 3;
  std::string text;
  for (std::size_t index = 0; index < names.size() && index < kShown; ++index) {
    text.append(index == 0 ? "" : ", ").append(names[index]);
  }
  if (names.size() > kShown) text += " and " + std::to_string(names.size() - kShown) + " more";
  return text;
}

}  // namespace utrace::symbolizer
