#pragma once

#include <cstdint>

namespace utrace {

// Where a function's result and arguments are, and how to print them. Plain data: the symbolizer
// makes it, and a recording carries it, so that values replay without the binary.
struct ValueLayouts {
  enum class Returns : std::uint8_t { unknown, nothing, value };
  Returns returns = Returns::unknown;

  template <class Visit>
  void fields(Visit&& visit) {
    visit(returns);
  }
};

}  // namespace utrace
