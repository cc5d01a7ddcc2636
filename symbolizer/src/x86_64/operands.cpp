#include "x86_64/operands.h"

#include "x86_64/zydis.h"

namespace utrace::symbolizer::types {

std::optional<VirtualAddress> Operation::target(const ZydisDecodedOperand& operand) const {
  if (operand.type == ZYDIS_OPERAND_TYPE_IMMEDIATE && operand.imm.is_relative) {
    return next() + operand.imm.value.u;
  }
  if (operand.type == ZYDIS_OPERAND_TYPE_MEMORY && operand.mem.base == ZYDIS_REGISTER_RIP) {
    return next() + operand.mem.disp.value;
  }
  return std::nullopt;
}

std::optional<VirtualAddress> Operation::branch_target() const {
  const bool direct = info.operand_count > 0 && slots[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
  return direct ? target(slots[0]) : std::nullopt;
}

bool Operation::ignores_input() const {
  switch (mnemonic()) {
    case ZYDIS_MNEMONIC_XOR:
    case ZYDIS_MNEMONIC_SUB:
    case ZYDIS_MNEMONIC_SBB:
      return slots[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
             slots[1].type == ZYDIS_OPERAND_TYPE_REGISTER &&
             slots[0].reg.value == slots[1].reg.value;
    case ZYDIS_MNEMONIC_OR:
      return slots[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
             slots[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE && slots[1].imm.value.s == -1;
    default: return false;
  }
}

std::optional<Operation> operation_at(const Binary& binary, VirtualAddress address) {
  const ZydisDecoder decoder = long_mode_decoder();
  const Bytes code = binary.bytes_at(address);
  Operation operation{address};
  if (code.empty() ||
      !ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code.data(), code.size(), &operation.info,
                                           operation.slots.data()))) {
    return std::nullopt;
  }
  return operation;
}

bool for_each_operation(const Binary& binary, CodeRange range,
                        const std::function<bool(const Operation&)>& visit) {
  for (VirtualAddress address = range.start; range.contains(address);) {
    const auto operation = operation_at(binary, address);
    if (!operation) return false;
    if (!visit(*operation)) break;
    address = operation->next();
  }
  return true;
}

std::optional<int> register_number(ZydisRegister part) {
  if (const Register general = general_register(part); general != Register::none) {
    return static_cast<int>(general);
  }
  const ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, part);
  if (whole >= ZYDIS_REGISTER_ZMM0 && whole <= ZYDIS_REGISTER_ZMM15) {
    return kFirstVectorRegister + (whole - ZYDIS_REGISTER_ZMM0);
  }
  return std::nullopt;
}

std::optional<int> register_number(const ZydisDecodedOperand& operand) {
  return operand.type == ZYDIS_OPERAND_TYPE_REGISTER ? register_number(operand.reg.value)
                                                     : std::nullopt;
}

}  // namespace utrace::symbolizer::types
