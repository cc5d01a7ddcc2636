#pragma once

// What machine code shows about a function's results. An optimiser may drop a result that no
// caller uses, or half of one, and leave its type in DWARF.

#include <vector>

#include "base/value_layout.h"
#include "symbolizer/binary.h"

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
  // Given a value that reaches a `ret` and has no other use. Compilers compute nothing in vain.
  RegisterSet prepared;
  RegisterSet zeroed;  // likewise, but with 0, which hardening also does to registers
};

RegisterUse register_use(const Binary& binary, const Function& function);

// Finds the direct calls of a file's functions, reading its code once.
class Callers {
 public:
  explicit Callers(const Binary& binary) : binary_(binary) {}

  // The registers that some caller reads after its call and before it writes them.
  RegisterSet results_read(VirtualAddress function);

 private:
  struct Call {
    VirtualAddress target;
    VirtualAddress site;
    auto operator<=>(const Call&) const = default;
  };
  void index_around(VirtualAddress function);

  const Binary& binary_;
  std::vector<CodeRange> indexed_;
  std::vector<Call> calls_;
};

}  // namespace utrace::symbolizer::types
