#pragma once

// Reads parameters' DWARF locations, and traces them back to the function's entry.

#include "abi.h"
#include "entry_flow.h"

namespace utrace::symbolizer::types {

struct Located {
  std::vector<Origin> bytes;  // of the value's start
  Pieces constants;
  bool has_home = false;  // one place in memory holds it throughout, so the function does use it
};

class Locator {
 public:
  Locator(const Binary& binary, CodeRange code, Die function,
          std::span<const ValueRegister> argument_registers);

  Located locate(Die parameter, std::uint64_t size) const;

 private:
  EntryFlow at_entry_;
  EntryFlow at_end_;
  VirtualAddress entry_;
  Content frame_base_;
};

// The pieces that `bytes` make up, as far as they agree with how such a value is passed.
Pieces pieces_of(const std::vector<Origin>& bytes, const Passing& passing);

}  // namespace utrace::symbolizer::types
