#include "plan/arm64/effects.h"

#include <bit>

namespace utrace::plan {
namespace {

// x16's number is that of `none`. So it can be in a set, but is never named as an operand.
symbolizer::Register common_register(unsigned number) {
  return number == arm64::kNoRegister
             ? symbolizer::Register::none
             : static_cast<symbolizer::Register>(arm64::common_number(number));
}

void describe_access(const symbolizer::arm64::Operation& operation, symbolizer::Effects& effects) {
  using enum symbolizer::Effects::Operation;
  using symbolizer::Register;
  const bool has_index = operation.index != arm64::kNoRegister;
  effects.memory = {.base = common_register(operation.source),
                    .index = common_register(operation.index),
                    .displacement = operation.immediate,
                    .scale = static_cast<std::uint8_t>(has_index ? 1U << operation.shift : 0),
                    .size = operation.size,
                    .read = operation.loads,
                    .written = operation.stores};
  effects.irregular = operation.instruction.probing == symbolizer::Probing::unsafe ||
                      (has_index && effects.memory->index == Register::none);
  if (operation.source == arm64::kStackPointer && operation.advance) {
    effects.operation = add;
    effects.destination = Register::rsp;
    effects.size = 8;
    effects.immediate = *operation.advance;
  } else if (!operation.advance && operation.loads != operation.stores) {
    // A load that does not sign-extend clears the rest of its register.
    effects.operation = operation.is_signed ? sign_extend : zero_extend;
    effects.source_size = operation.size;
    effects.size = 8;
  }
}

void describe_sum(const symbolizer::arm64::Operation& operation, symbolizer::Effects& effects) {
  using enum symbolizer::Effects::Operation;
  const symbolizer::Register source = common_register(operation.source);
  if (source == symbolizer::Register::none) return;
  if (operation.immediate == 0) {
    effects.operation = move;
    effects.source = source;
    effects.source_size = operation.size;
  } else if (operation.source == operation.destination) {
    effects.operation = add;
    effects.immediate = operation.immediate;
  } else if (operation.size == 8) {
    effects.operation = address;
    effects.memory = {.base = source, .displacement = operation.immediate};
  }
}

// adds and subs, which include cmp and cmn; ands, which includes tst; and ccmp.
bool sets_flags(std::uint32_t word) {
  return (word & 0x3f800000) == 0x31000000 || (word & 0x3f000000) == 0x2b000000 ||
         (word & 0x7f800000) == 0x72000000 || (word & 0x7f000000) == 0x6a000000 ||
         (word & 0x3fe00000) == 0x3a400000;
}

// By the architecture's numbers.
std::uint32_t likely_reads(std::uint32_t word, const symbolizer::arm64::Operation& operation) {
  using Kind = symbolizer::arm64::Operation::Kind;
  const auto one = [](unsigned number) { return number < arm64::kNoRegister ? 1U << number : 0; };
  if ((word & 0x7c000000) == 0x34000000) return one(word & 31);  // cbz, tbz and their opposites
  if (operation.kind != Kind::compute) return one(operation.source) | one(operation.index);
  const bool has_immediate = (word & 0x1c000000) == 0x10000000;
  return one(word >> 5 & 31) | (has_immediate ? 0 : one(word >> 16 & 31));
}

}  // namespace

symbolizer::Effects likely_effects(std::uint32_t word,
                                   const symbolizer::arm64::Operation& operation) {
  symbolizer::Effects effects = common_effects(operation);
  effects.reads = common_registers(likely_reads(word, operation));
  effects.overwrites = effects.writes;
  effects.writes_flags = sets_flags(word);
  return effects;
}

symbolizer::RegisterSet common_registers(std::uint32_t registers) {
  symbolizer::RegisterSet common = 0;
  for (; registers != 0; registers &= registers - 1)
    common |= symbolizer::set_of(arm64::common_number(std::countr_zero(registers)));
  return common;
}

symbolizer::Effects common_effects(const symbolizer::arm64::Operation& operation) {
  using Kind = symbolizer::arm64::Operation::Kind;
  using Common = symbolizer::Effects::Operation;
  symbolizer::Effects effects{.destination = common_register(operation.destination),
                              .size = operation.size,
                              .reads = ~symbolizer::RegisterSet{0},
                              .writes = common_registers(operation.writes)};
  switch (operation.kind) {
    case Kind::other: effects.irregular = true; break;
    case Kind::compare:
    case Kind::compute: break;
    case Kind::constant:
      effects.operation = Common::move;
      effects.immediate = operation.immediate;
      break;
    case Kind::address:
    case Kind::page:
    case Kind::literal:
      effects.operation = operation.loads ? Common::move : Common::address;
      effects.memory = {.displacement = operation.immediate,
                        .size = operation.size,
                        .rip_relative = true,
                        .read = operation.loads};
      break;
    case Kind::add_constant: describe_sum(operation, effects); break;
    case Kind::add_register: effects.source = common_register(operation.source); break;
    case Kind::memory: describe_access(operation, effects); break;
  }
  // It stands for an instruction that the linker has moved away.
  if (operation.instruction.flow == symbolizer::Flow::jump)
    effects.writes = ~symbolizer::set_of(symbolizer::Register::rsp);
  return effects;
}

}  // namespace utrace::plan
