#pragma once

// Finds what can call a function: the places in its own file that name it, and the names by which
// other files can.

#include <span>
#include <vector>

#include "symbolizer/binary.h"

namespace utrace::symbolizer {

struct Mention {
  VirtualAddress target{};
  // Where a call or jump to it ends, direct or through the GOT. Nothing where its address is taken.
  std::optional<VirtualAddress> branch_end;

  auto operator<=>(const Mention&) const = default;
};

// For sorted `targets`; the result is sorted too. It reads the whole file's code and data once, as
// bytes and not as instructions, so a few finds are chance. It finds none without sound section
// headers.
std::vector<Mention> mentions_of(const Binary& binary, std::span<const VirtualAddress> targets);

struct DynamicSymbol {
  const char* name = "";                  // lives as long as the Binary
  std::optional<VirtualAddress> address;  // nothing for an import
};
std::vector<DynamicSymbol> dynamic_symbols_of(const Binary& binary);

}  // namespace utrace::symbolizer
