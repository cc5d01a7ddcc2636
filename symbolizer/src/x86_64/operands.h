#pragma once

// Instructions with their operands, for following values through machine code.

#include <Zydis/Zydis.h>

#include <array>
#include <functional>
#include <optional>
#include <span>

#include "symbolizer/binary.h"

namespace utrace::symbolizer::types {

struct Operation {
  VirtualAddress address{};
  ZydisDecodedInstruction info;
  std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> slots;

  ZydisMnemonic mnemonic() const { return info.mnemonic; }
  bool is(ZydisInstructionCategory category) const { return info.meta.category == category; }
  VirtualAddress next() const { return address + info.length; }
  // The implicit ones too.
  std::span<const ZydisDecodedOperand> operands() const {
    return {slots.data(), info.operand_count};
  }
  // Where a relative branch goes, or what an operand relative to rip names.
  std::optional<VirtualAddress> target(const ZydisDecodedOperand& operand) const;
  std::optional<VirtualAddress> branch_target() const;
  // As `xor eax, eax`: its result does not depend on the register.
  bool ignores_input() const;
};

std::optional<Operation> operation_at(const Binary& binary, VirtualAddress address);

// Until `visit` gives false or the range ends. False where the code does not decode.
bool for_each_operation(const Binary& binary, CodeRange range,
                        const std::function<bool(const Operation&)>& visit);

// DWARF's number for the general or xmm register that `part` belongs to.
inline constexpr int kFirstVectorRegister = 17;
inline constexpr int kTrackedRegisters = 33;
std::optional<int> register_number(ZydisRegister part);
std::optional<int> register_number(const ZydisDecodedOperand& operand);

}  // namespace utrace::symbolizer::types
