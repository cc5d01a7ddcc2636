#pragma once

// Unoptimised code begins by storing each parameter in its frame, and DWARF names only that place.
// This follows the function's first straight run of code, to tell where such a value came from.

#include <array>
#include <map>
#include <optional>

#include "symbolizer/arm64.h"
#include "types/die.h"

namespace utrace::symbolizer::types {

class Arm64Spills {
 public:
  Arm64Spills(const Binary& binary, CodeRange code);

  // A register, or else an offset from the stack pointer, at the function's entry.
  struct Source {
    std::uint8_t number = arm64::kNoRegister;
    std::int64_t offset = 0;
  };
  // Of the byte at `offset` in a parameter that is in one place in the frame for the whole call.
  std::optional<Source> source_of(Die function, Die parameter, std::uint32_t offset = 0) const;

 private:
  struct Content {
    std::optional<Source> source;       // of its lowest byte
    std::optional<std::int64_t> stack;  // it is the entry's stack pointer plus this
  };
  void execute(const arm64::Operation& operation);
  std::optional<Source> source_at(std::int64_t offset) const;

  std::array<Content, arm64::kNoRegister + 1> registers_{};
  std::map<std::int64_t, std::optional<Source>> first_stored_;
};

// Whether the function's first instructions use x8 as it came, which can only be the address of the
// buffer for its result.
bool takes_result_buffer(const Binary& binary, CodeRange code);

}  // namespace utrace::symbolizer::types
