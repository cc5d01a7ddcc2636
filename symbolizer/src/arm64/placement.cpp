#include "arm64/placement.h"

#include <algorithm>

#include "arm64/result_use.h"
#include "points/expressions.h"

namespace utrace::symbolizer::types {
namespace {

// Whether both can describe one value: the same register, or the same memory.
bool is_same_place(const ValuePiece& part, const ValuePiece& whole) {
  if (part.base != whole.base || part.path.size() != whole.path.size()) return false;
  if (part.path.empty()) return part.offset == whole.offset;
  return part.path.back() - std::int64_t{part.offset} ==
         whole.path.back() - std::int64_t{whole.offset};
}

}  // namespace

Pieces arm64_pieces_at_entry(const Function& function, Die die, Die parameter, std::uint32_t size) {
  const auto ranges = location_ranges(parameter, DW_AT_location);
  const auto first = std::ranges::find_if(ranges, [&](const LocationRange& range) {
    return range.throughout || range.start == raw(function.code.start);
  });
  if (first == ranges.end() || first->expression.empty()) return {};
  ExpressionContext context{Machine::arm64, function.code.start, FrameRule{}};
  // Any other base, and sp in a location for the whole call, is as the prologue will leave it.
  const auto bases = location_ranges(die, DW_AT_frame_base);
  if (bases.size() == 1 && bases[0].expression.size() == 1 &&
      bases[0].expression[0].atom == DW_OP_call_frame_cfa)
    context.frame_base = bases[0].expression;
  const auto is_by_sp = [](const Dwarf_Op& operation) { return operation.atom == DW_OP_breg31; };
  if (std::ranges::any_of(first->expression, is_by_sp)) return {};

  Pieces pieces = pieces_of_location(parameter, first->expression, size, context);
  const auto passed =
      std::span(kArm64Registers)
          .first(function.language == Language::go ? kArm64Registers.size() : kAapcsRegisters);
  std::erase_if(pieces, [&](const ValuePiece& piece) {
    if (piece.constant || !piece.formula.empty()) return true;
    if (piece.base == ValueRegister::sp) return piece.path.empty() || piece.path[0] < 0;
    return std::ranges::count(passed, piece.base) == 0;
  });
  return pieces;
}

// Only Clang says so.
bool Arm64Placement::is_optimised() const {
  return die_.flag(DW_AT_call_all_calls) || die_.flag(DW_AT_GNU_all_call_sites);
}

// Each scalar of it that the code stores from a register.
Pieces Arm64Placement::spilled_in_rust(const Arm64Spills& spills, Die parameter) const {
  Pieces pieces;
  for (const Scalar& scalar : rust_passing(parameter.type()).scalars) {
    const auto source =
        scalar.is_float ? std::nullopt : spills.source_of(die_, parameter, scalar.offset);
    if (source && source->number != arm64::kNoRegister)
      pieces.push_back(in_register(scalar, arm64::value_register(source->number)));
  }
  return pieces;
}

bool Arm64Placement::keeps_convention() const {
  return signature_.standard_convention && !signature_.may_be_changed;
}

Pieces Arm64Placement::result_in_buffer(const Passing& passing) const {
  const UnitFacts& unit = signature_.unit;
  if (unit.returns_wide_pairs && passing.size <= 32 && alignment_of(signature_.result) == 16)
    return {};
  unsigned buffer = arm64::kResultBuffer;
  // LLVM can make the buffer of a function whose callers it all knows the first argument.
  if (unit.from_llvm && function_.is_local && (unit.syntax == Syntax::rust || is_optimised()) &&
      !takes_result_buffer(binary_, function_.code)) {
    const Pieces first = signature_.parameters.empty() ? Pieces() : described_arguments().front();
    if (first.empty() || first[0].offset != 0 ||
        (first[0].base != kArm64Registers[0] && first[0].base != kArm64Registers[1]))
      return {};
    if (first[0].base == kArm64Registers[1]) buffer = 0;
  }
  ValuePiece piece = in_memory(passing.size, arm64::value_register(buffer), {0});
  piece.base_at_entry = true;  // the function need not keep it
  return {piece};
}

Pieces Arm64Placement::result(const Passing& passing) const {
  if (passing.returned_in_buffer()) {
    const bool has_buffer =
        keeps_convention() || (signature_.standard_convention && signature_.unit.from_llvm &&
                               takes_result_buffer(binary_, function_.code));
    return has_buffer ? result_in_buffer(passing) : Pieces{};
  }
  Pieces pieces;
  for (const Scalar& scalar : passing.scalars) {
    if (!scalar.is_float) pieces.push_back(in_register(scalar, kArm64Registers[pieces.size()]));
  }
  if (keeps_convention() && !passing.doubtful) return pieces;
  // LLVM drops a result that no caller uses, or one half of a pair. GCC also adds writes of its
  // own.
  const bool is_delivered = signature_.standard_convention && signature_.unit.from_llvm &&
                            (!passing.doubtful || pieces.size() == 2) &&
                            arm64::prepares_results(binary_, function_.code, pieces.size());
  return is_delivered ? pieces : Pieces{};
}

std::vector<Pieces> Arm64Placement::described_arguments() const {
  std::vector<Pieces> places;
  std::vector<ValueRegister> taken;
  std::optional<Arm64Spills> spills;
  if (signature_.unit.syntax == Syntax::rust) spills.emplace(binary_, function_.code);
  for (const Die& parameter : signature_.parameters) {
    const Die type = parameter.type();
    const auto size = static_cast<std::uint32_t>(type.size().value_or(0));
    Pieces& pieces = places.emplace_back(arm64_pieces_at_entry(function_, die_, parameter, size));
    if (pieces.empty() && spills) pieces = spilled_in_rust(*spills, parameter);
    // LLVM keeps a bool, or the tag of an Option, in the lowest bit of a register.
    const std::vector<Scalar> scalars = spills ? rust_passing(type).scalars : std::vector<Scalar>();
    for (ValuePiece& piece : pieces) {
      const auto is_its_bit = [&](const Scalar& part) {
        return part.one_bit && part.offset == piece.offset;
      };
      piece.one_bit = piece.size == 1 && (type.number(DW_AT_encoding) == DW_ATE_boolean ||
                                          std::ranges::any_of(scalars, is_its_bit));
      if (piece.path.empty()) taken.push_back(piece.base);
    }
  }
  // After `a = b` at a function's start, DWARF places both where only one was passed.
  const auto is_shared = [&](const ValuePiece& piece) {
    return piece.path.empty() && std::ranges::count(taken, piece.base) > 1;
  };
  for (Pieces& pieces : places) {
    if (std::ranges::any_of(pieces, is_shared)) pieces.clear();
  }
  return places;
}

// In optimised code, LLVM's callers pass junk for an argument that the function does not use. In
// other code, its DWARF leaves out an unused one that is passed by pointer, which moves those after
// it. So the ABI holds only up to the last argument that is stored from where the ABI has it.
std::size_t Arm64Placement::confirmed_by_spills(const std::vector<Pieces>& predicted) const {
  if (predicted.empty() || is_optimised()) return 0;
  const Arm64Spills spills(binary_, function_.code);
  std::size_t count = 0;
  for (std::size_t index = 0; index < predicted.size(); ++index) {
    const auto source = spills.source_of(die_, signature_.parameters[index]);
    if (!source || predicted[index].empty()) continue;
    const ValuePiece stored =
        source->number == arm64::kNoRegister
            ? in_memory(1, ValueRegister::sp, {static_cast<std::int32_t>(source->offset)})
            : in_register({}, arm64::value_register(source->number));
    if (!is_same_place(stored, predicted[index].front())) break;
    count = index + 1;
  }
  return count;
}

std::vector<Pieces> Arm64Placement::arguments(const Passing& /*result*/) const {
  const UnitFacts& unit = signature_.unit;
  std::vector<Pieces> places = described_arguments();
  std::vector<Pieces> predicted;
  if (keeps_convention() && unit.syntax != Syntax::rust)
    predicted = aapcs_arguments(types_of(signature_.parameters));
  for (std::size_t index = 0; index < predicted.size(); ++index) {
    const bool agrees = std::ranges::all_of(places[index], [&](const ValuePiece& part) {
      return std::ranges::any_of(
          predicted[index], [&](const ValuePiece& whole) { return is_same_place(part, whole); });
    });
    if (!agrees) return std::vector<Pieces>(places.size());
  }
  if (unit.from_llvm) predicted.resize(confirmed_by_spills(predicted));
  for (std::size_t index = 0; index < places.size(); ++index) {
    if (index < predicted.size()) {
      places[index] = predicted[index];
    } else if (!unit.from_llvm && !unit.has_location_views) {
      places[index].clear();  // GCC can then name a register that the argument only moves to later
    }
  }
  return places;
}

}  // namespace utrace::symbolizer::types
