#pragma once

// What `top` and a terminal exchange.

#include <cstdint>
#include <string>
#include <vector>

namespace utrace::views {

enum class Ink : std::uint8_t { plain, strong, faint, warning, alarm, bar, highlight };

struct Span {
  std::string text;  // printable
  Ink ink = Ink::plain;
};

// A line whose last span is a bar or a highlight is painted to the screen's edge.
using ScreenLine = std::vector<Span>;

struct ScreenSize {
  std::size_t columns = 80;
  std::size_t rows = 24;
};

struct Key {
  enum class Kind : std::uint8_t {
    character,
    up,
    down,
    left,
    right,
    page_up,
    page_down,
    home,
    end,
    enter,
    escape,
    backspace,
    resize,
    quit,  // Ctrl-C, or the terminal has gone
  };
  Kind kind = Kind::character;
  char character = 0;
};

}  // namespace utrace::views
