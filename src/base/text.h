#pragma once

#include <string>
#include <string_view>

namespace utrace {

// `text` as valid UTF-8 that a terminal only displays: control characters, those that reorder
// text, and invalid bytes become escapes such as \n, \x1b and \u{202e}.
std::string printable(std::string_view text);

// "1 function", "2 functions".
std::string counted(unsigned long long count, std::string_view noun);

}  // namespace utrace
