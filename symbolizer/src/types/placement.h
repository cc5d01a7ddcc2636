#pragma once

// Weighs the ABI, DWARF's locations and the machine code to place one function's values.

#include "locations.h"
#include "signature.h"
#include "x86_64/callers.h"

namespace utrace::symbolizer::types {

// For C, C++ and Rust.
class Placement {
 public:
  Placement(const Binary& binary, const Function& function, Die die, const Signature& signature,
            Callers& callers);

  Pieces result(const Passing& passing);
  // One for each parameter.
  std::vector<Pieces> arguments(const Passing& result);

 private:
  struct Argument {
    Located located;
    Pieces pieces;
  };
  const std::vector<Argument>& located_arguments();
  const RegisterUse& use();
  bool takes_argument_in(ValueRegister one);
  bool contradicts(const Passing& result);
  bool looks_unoptimised();
  bool delivers(RegisterSet registers);
  Pieces result_in_registers(const Passing& passing);
  Pieces result_in_buffer(const Passing& passing);
  std::size_t unchanged_arguments(const std::vector<Pieces>& predicted);
  bool constants_were_passed() const;
  bool is_passed(const Argument& argument, const Pieces& predicted);
  std::vector<Pieces> arguments_by_abi(const Passing& result);

  const Binary& binary_;
  const Function& function_;
  Die die_;
  const Signature& signature_;
  Callers& callers_;
  std::optional<RegisterUse> use_;
  std::optional<std::vector<Argument>> arguments_;
};

// One for each parameter, and for each result.
std::vector<Pieces> place_go_arguments(const Binary& binary, const Function& function, Die die,
                                       const Signature& signature);
std::vector<Pieces> place_go_results(const Binary& binary, const Function& function,
                                     const Signature& signature);

}  // namespace utrace::symbolizer::types
