// Go gives each field of a value a register of its own, and puts a value that does not fit wholly
// on the stack. Results start again from the first register.

#include "abi.h"

namespace utrace::symbolizer::types {
namespace {

constexpr std::size_t kGoFloatRegisters = 15;

struct GoRegisters {
  std::size_t integers = 0;
  std::size_t floats = 0;

  // False where the value goes on the stack.
  bool assign(Die type, std::uint32_t offset, Pieces& pieces, int depth) {
    if (depth > kDeepestType) return false;
    const std::uint32_t size = type.size().value_or(0);
    if (type.is_aggregate()) {
      for (const Field& field : fields_of(type)) {
        if (!assign(field.type, offset + field.offset, pieces, depth + 1)) return false;
      }
      return true;
    }
    if (type.tag() == DW_TAG_array_type) {
      const auto lengths = dimensions_of(type);
      const std::uint64_t length = lengths.empty() ? 0 : lengths.front();
      return length == 0 || (length == 1 && assign(type.type(), offset, pieces, depth + 1));
    }
    if (type.is_float()) {
      floats += type.number(DW_AT_encoding) == DW_ATE_complex_float ? 2 : 1;
      return floats <= kGoFloatRegisters;
    }
    if (integers == kGoRegisters.size() || size > 8) return false;
    pieces.push_back(in_register({offset, size}, kGoRegisters[integers++]));
    return true;
  }
};

std::optional<std::vector<Pieces>> assign_go_values(const std::vector<Die>& types,
                                                    std::uint64_t& stack) {
  GoRegisters used;
  std::vector<Pieces> places;
  for (const Die& type : types) {
    const auto size = type.size();
    if (!size) return std::nullopt;
    Pieces& pieces = places.emplace_back();
    if (GoRegisters tried = used; *size != 0 && tried.assign(type, 0, pieces, 0)) {
      used = tried;
      continue;
    }
    stack = align_up(stack, alignment_of(type));
    pieces = {in_memory(*size, ValueRegister::sp, {static_cast<std::int32_t>(stack)})};
    stack += *size;
  }
  stack = align_up(stack, 8);
  return places;
}

}  // namespace

std::optional<GoPlaces> go_places(const std::vector<Die>& arguments,
                                  const std::vector<Die>& results) {
  std::uint64_t stack = 8;  // above the return address
  auto passed = assign_go_values(arguments, stack);
  auto returned = assign_go_values(results, stack);
  if (!passed || !returned) return std::nullopt;
  return GoPlaces{std::move(*passed), std::move(*returned)};
}

}  // namespace utrace::symbolizer::types
