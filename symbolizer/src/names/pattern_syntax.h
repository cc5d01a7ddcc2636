#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace utrace::symbolizer {

// Whether `pattern` has syntax that only a regular expression has.
bool looks_like_regex(std::string_view pattern);

struct ParsedPattern {
  std::string regex;
  // Its pieces of literal text, all of which are in whatever matches. Perhaps not every piece.
  std::vector<std::string> literals;
  bool has_wildcard = false;  // without one, `literals` is the whole name
};

ParsedPattern parse_glob(std::string_view glob);
ParsedPattern parse_regex(std::string_view regex);

// Words of `literals` that must also be in the linker name, however that is mangled. Longest first.
std::vector<std::string> words_kept_by_mangling(const std::vector<std::string>& literals);

// With only the spaces that part two words, so that "f(int,char *)" equals "f(int, char*)".
std::string without_optional_spaces(std::string_view text);

}  // namespace utrace::symbolizer
