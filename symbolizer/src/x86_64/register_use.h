#pragma once

// What machine code shows about a function's results. An optimiser may drop a result that no
// caller uses, or half of one, and leave its type in DWARF.

#include <vector>

#include "base/value_layout.h"
#include "x86_64/operands.h"

namespace utrace::symbolizer::types {

class RegisterSet {
 public:
  constexpr RegisterSet() = default;
  constexpr explicit RegisterSet(std::uint64_t bits) : bits_(bits) {}
  static constexpr RegisterSet of(int number) { return RegisterSet(std::uint64_t{1} << number); }
  static constexpr RegisterSet of(ValueRegister one) { return of(static_cast<int>(one)); }

  constexpr bool empty() const { return bits_ == 0; }
  constexpr bool has(ValueRegister one) const { return !(*this & of(one)).empty(); }
  constexpr RegisterSet operator|(RegisterSet other) const {
    return RegisterSet(bits_ | other.bits_);
  }
  constexpr RegisterSet operator&(RegisterSet other) const {
    return RegisterSet(bits_ & other.bits_);
  }
  constexpr RegisterSet operator-(RegisterSet other) const {
    return RegisterSet(bits_ & ~other.bits_);
  }
  constexpr void operator|=(RegisterSet other) { bits_ |= other.bits_; }
  bool operator==(const RegisterSet&) const = default;

 private:
  std::uint64_t bits_ = 0;
};

struct RegisterUse {
  RegisterSet inputs;    // some instruction may read their values from entry, or a callee may
  RegisterSet consumed;  // an instruction of its own reads their values from entry
  RegisterSet written;   // by the function's own instructions
  // Given a value that reaches a `ret` and has no other use that shows. That is no proof of a
  // result: inline assembly and volatile reads leave such values too.
  RegisterSet prepared;
};

RegisterUse register_use(const Binary& binary, const Function& function);

// What one instruction does to the general registers and the flags.
struct Effect {
  RegisterSet reads;
  RegisterSet overwrites;  // also in part
  RegisterSet writes;      // also those that it may leave alone
};

Effect effect_of(const Operation& operation);

}  // namespace utrace::symbolizer::types
