#include "placement.h"

#include <algorithm>

namespace utrace::symbolizer::types {
namespace {

// A piece's place in the order of passing: registers first, then stack slots.
struct ArgumentRank {
  bool on_stack = false;
  std::int64_t position = 0;
};

ArgumentRank rank_of(const ValuePiece& piece) {
  if (piece.base == ValueRegister::sp) return {true, piece.path.front() / 8};
  return {false, std::find(kSysvArguments.begin(), kSysvArguments.end(), piece.base) -
                     kSysvArguments.begin()};
}

// After `a = b` at a function's start, DWARF places both where only one was passed.
bool contend(const Pieces& earlier, const Pieces& later, bool ordered) {
  for (const ValuePiece& first : earlier) {
    for (const ValuePiece& second : later) {
      const ArgumentRank left = rank_of(first);
      const ArgumentRank right = rank_of(second);
      if (left.on_stack != right.on_stack) continue;
      if (ordered ? left.position >= right.position : left.position == right.position) return true;
    }
  }
  return false;
}

// Likewise after `a.x = a.y`.
bool repeats_a_register(const Pieces& pieces) {
  return std::any_of(pieces.begin(), pieces.end(), [&](const ValuePiece& first) {
    return first.path.empty() &&
           std::any_of(pieces.begin(), pieces.end(), [&](const ValuePiece& second) {
             return second.base == first.base && second.offset != first.offset;
           });
  });
}

bool lies_within(const ValuePiece& part, const ValuePiece& whole) {
  if (part.base != whole.base || part.path.size() != whole.path.size()) return false;
  if (part.path.size() != 1) return part.offset == whole.offset && part.path == whole.path;
  return part.path[0] - std::int64_t{part.offset} == whole.path[0] - std::int64_t{whole.offset};
}

bool agrees(const Pieces& observed, const Pieces& predicted) {
  return std::all_of(observed.begin(), observed.end(), [&](const ValuePiece& part) {
    return std::any_of(predicted.begin(), predicted.end(),
                       [&](const ValuePiece& whole) { return lies_within(part, whole); });
  });
}

}  // namespace

Placement::Placement(const Binary& binary, const Function& function, Die die,
                     const Signature& signature, Callers& callers)
    : binary_(binary), function_(function), die_(die), signature_(signature), callers_(callers) {}

const RegisterUse& Placement::use() {
  if (!use_) use_ = register_use(binary_, function_);
  return *use_;
}

const std::vector<Placement::Argument>& Placement::located_arguments() {
  if (arguments_) return *arguments_;
  std::vector<Argument>& all = arguments_.emplace();
  if (signature_.parameters.empty()) return all;
  const Locator locator(binary_, function_.code, die_, kSysvArguments);
  for (const Die& type : types_of(signature_.parameters)) {
    const Passing passing =
        signature_.unit.syntax == Syntax::rust ? rust_passing(type) : sysv_passing(type);
    Located located = locator.locate(signature_.parameters[all.size()], passing.size);
    Pieces pieces = pieces_of(located.bytes, passing);
    all.push_back({std::move(located), std::move(pieces)});
  }
  // A clone of GCC's may take them in another order.
  const bool ordered = signature_.unit.from_llvm && signature_.standard_convention;
  std::vector<bool> doubted(all.size());
  for (std::size_t later = 0; later < all.size(); ++later) {
    for (std::size_t earlier = 0; earlier < later; ++earlier) {
      if (contend(all[earlier].pieces, all[later].pieces, ordered)) {
        doubted[earlier] = doubted[later] = true;
      }
    }
  }
  for (std::size_t index = 0; index < all.size(); ++index) {
    if (doubted[index] || repeats_a_register(all[index].pieces)) all[index].pieces.clear();
  }
  return all;
}

bool Placement::takes_argument_in(ValueRegister one) {
  for (const Argument& argument : located_arguments()) {
    for (const Origin& byte : argument.located.bytes) {
      if (byte.known() && byte.base == one) return true;
    }
  }
  return false;
}

// rustc does not say so in DWARF, but only then does it keep every argument in memory.
bool Placement::looks_unoptimised() {
  const std::vector<Argument>& all = located_arguments();
  return signature_.unit.syntax == Syntax::rust && !all.empty() &&
         std::all_of(all.begin(), all.end(),
                     [](const Argument& argument) {
                       return argument.located.has_home ||
                              (!argument.pieces.empty() && !argument.pieces.front().path.empty());
                     }) &&
         all.front().located.has_home;
}

bool Placement::delivers(RegisterSet registers) {
  // GCC's callers keep values of their own in registers that the callee leaves alone.
  if (!signature_.unit.from_llvm && !(registers - use().written).empty()) return false;
  const Callers::Use callers = callers_.use_of_results(function_.code.start, registers);
  if (callers.read == registers) return true;
  // A function that is called through pointers keeps its convention.
  const bool likely_intact = !signature_.known_to_be_changed &&
                             (!signature_.may_be_changed || !callers.called || looks_unoptimised());
  return likely_intact && (registers - callers.read - use().prepared).empty();
}

// The rules for a class are intricate, and compilers differ. Its buffer would shift the arguments.
bool Placement::contradicts(const Passing& result) {
  if (signature_.unit.syntax != Syntax::cpp || signature_.may_be_changed ||
      !signature_.result.plain().is_aggregate()) {
    return false;
  }
  const auto predicted =
      sysv_arguments(types_of(signature_.parameters), result.returned_in_buffer());
  return !predicted.empty() && !agrees(located_arguments().front().pieces, predicted.front());
}

Pieces Placement::result(const Passing& passing) {
  if (!signature_.standard_convention || contradicts(passing)) return {};
  if (passing.way == Passing::Way::registers) return result_in_registers(passing);
  return passing.returned_in_buffer() ? result_in_buffer(passing) : Pieces{};
}

Pieces Placement::result_in_registers(const Passing& passing) {
  Pieces pieces;
  RegisterSet registers;
  for (const Scalar& scalar : passing.scalars) {
    if (scalar.is_float) continue;
    pieces.push_back(in_register(scalar, pieces.empty() ? ValueRegister::ax : ValueRegister::dx));
    registers |= RegisterSet::of(pieces.back().base);
  }
  if (passing.doubtful) {
    // Passed the other way, it would leave rdx alone, or take a buffer ahead of its arguments.
    if (!registers.has(ValueRegister::dx)) return {};
    if (passing.size > 8 && !signature_.may_be_changed && takes_argument_in(ValueRegister::si) &&
        !takes_argument_in(ValueRegister::di) && use().inputs.has(ValueRegister::di)) {
      return {};
    }
  }
  // Without one half of a pair, the other may have moved to rax.
  const bool needs_evidence = signature_.may_be_changed || passing.doubtful;
  return pieces.empty() || !needs_evidence || delivers(registers) ? pieces : Pieces{};
}

Pieces Placement::result_in_buffer(const Passing& passing) {
  const UnitFacts& unit = signature_.unit;
  if (unit.syntax == Syntax::rust) {
    if (unit.returns_wide_pairs && passing.size <= 32 && alignment_of(signature_.result) == 16)
      return {};
    if (takes_argument_in(ValueRegister::di) || !use().inputs.has(ValueRegister::di)) return {};
  } else if (signature_.may_be_changed && !unit.from_llvm && passing.way == Passing::Way::stack) {
    // GCC can drop the buffer of a trivial type, and then the arguments move up.
    if (takes_argument_in(ValueRegister::di) || !use().consumed.has(ValueRegister::di) ||
        !use().prepared.has(ValueRegister::ax)) {
      return {};
    }
  }
  // LLVM does not return the buffer's address from a function whose callers it all knows.
  const bool returns_address = !unit.from_llvm || !function_.is_local;
  ValuePiece piece =
      in_memory(passing.size, returns_address ? ValueRegister::ax : ValueRegister::di, {0});
  piece.base_at_entry = !returns_address;
  return {piece};
}

// LLVM only drops arguments, or replaces a pointer by what it points to. So where an argument is
// in its usual register and no pointer before it is missing, none before it was dropped.
std::size_t Placement::unchanged_arguments(const std::vector<Pieces>& predicted) {
  std::size_t count = 0;
  for (std::size_t index = 0; signature_.unit.from_llvm && index < predicted.size(); ++index) {
    const Pieces& observed = located_arguments()[index].pieces;
    const Die type = signature_.parameters[index].type();
    const bool in_registers = sysv_passing(type).way == Passing::Way::registers;
    if (!agrees(observed, predicted[index])) break;
    if (observed.empty() && (!in_registers || type.is_pointer())) break;
    if (!observed.empty() && observed.front().base != ValueRegister::sp) count = index + 1;
  }
  return count;
}

// For the first arguments only, as far as the ABI is known to hold.
std::vector<Pieces> Placement::arguments_by_abi(const Passing& result) {
  if (signature_.unit.syntax == Syntax::rust || !signature_.standard_convention ||
      result.way == Passing::Way::unknown) {
    return {};
  }
  auto predicted = sysv_arguments(types_of(signature_.parameters), result.returned_in_buffer());
  if (signature_.may_be_changed) predicted.resize(unchanged_arguments(predicted));
  for (std::size_t index = 0; index < predicted.size(); ++index) {
    if (!agrees(located_arguments()[index].pieces, predicted[index])) return {};
  }
  return predicted;
}

// LLVM's callers pass junk for an argument, or half of one, that the function does not use.
bool Placement::is_passed(const Argument& argument, const Pieces& predicted) {
  if (!signature_.unit.from_llvm || argument.located.has_home) return true;
  return std::all_of(predicted.begin(), predicted.end(), [&](const ValuePiece& piece) {
    return piece.base != ValueRegister::sp && use().consumed.has(piece.base);
  });
}

// Where all callers pass 7 and the function begins with `a += 2`, LLVM says only that `a` is 9.
// So does GCC when it optimises at link time.
bool Placement::constants_were_passed() const {
  return signature_.may_be_changed && !signature_.unit.from_llvm &&
         !die_.unit().text(DW_AT_producer).starts_with("GNU GIMPLE");
}

std::vector<Pieces> Placement::arguments(const Passing& result) {
  const std::vector<Pieces> predicted = arguments_by_abi(result);
  std::vector<Pieces> places;
  for (const Argument& argument : located_arguments()) {
    if (places.size() < predicted.size() && is_passed(argument, predicted[places.size()])) {
      places.push_back(predicted[places.size()]);
      continue;
    }
    Pieces& pieces = places.emplace_back();
    // Without views, GCC can name a register that the argument is only moved to later.
    if (!signature_.unit.from_llvm && !argument.located.has_home &&
        !signature_.unit.has_location_views) {
      continue;
    }
    pieces = argument.pieces;
    if (constants_were_passed()) {
      pieces.insert(pieces.end(), argument.located.constants.begin(),
                    argument.located.constants.end());
    }
  }
  return places;
}

}  // namespace utrace::symbolizer::types
