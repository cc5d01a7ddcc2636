#pragma once

#include <string>
#include <string_view>

namespace utrace::views {

// The characters in valid UTF-8.
std::size_t text_width(std::string_view text);

// The first `width` characters.
std::string_view clipped(std::string_view text, std::size_t width);

// A function's name in `width` characters. It gives up type arguments first, then the outer
// namespaces: "shop::Cart<..>::total", "..::Cart<..>::total", "..::total".
std::string shortened_name(std::string_view name, std::size_t width);

}  // namespace utrace::views
