#pragma once

#include <algorithm>
#include <cstring>
#include <iterator>
#include <string_view>
#include <vector>

namespace utrace::symbolizer {

inline constexpr std::size_t kNowhere = std::string_view::npos;

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_word_character(char c) {
  return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != kNowhere;
}

template <class List>
bool is_one_of(std::string_view text, const List& list) {
  return std::find(std::begin(list), std::end(list), text) != std::end(list);
}

template <class List>
bool starts_with_any(std::string_view text, const List& prefixes) {
  return std::any_of(std::begin(prefixes), std::end(prefixes),
                     [&](std::string_view prefix) { return text.starts_with(prefix); });
}

template <class List>
bool contains_any(std::string_view text, const List& parts) {
  return std::any_of(std::begin(parts), std::end(parts),
                     [&](std::string_view part) { return contains(text, part); });
}

// Removes `prefix` where `text` starts with it.
inline bool consume(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

// All of `text` where it has no `separator`.
inline std::string_view before(std::string_view text, std::string_view separator) {
  return text.substr(0, text.find(separator));
}

// All of `text` where it has no `separator`.
inline std::string_view after_last(std::string_view text, std::string_view separator) {
  const std::size_t at = text.rfind(separator);
  return at == kNowhere ? text : text.substr(at + separator.size());
}

inline std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (std::size_t start = 0; start <= text.size(); start += pieces.back().size() + 1) {
    pieces.push_back(before(text.substr(start), {&separator, 1}));
  }
  return pieces;
}

}  // namespace utrace::symbolizer
