#include <array>

#include "symbolizer/instruction.h"
#include "x86_64/zydis.h"

namespace utrace::symbolizer {
namespace {

using Decoded = ZydisDecodedInstruction;
using Operand = ZydisDecodedOperand;

bool has_prefix(const Decoded& decoded, std::initializer_list<std::uint8_t> bytes) {
  for (unsigned i = 0; i < decoded.raw.prefix_count; ++i) {
    for (const std::uint8_t byte : bytes) {
      if (decoded.raw.prefixes[i].value == byte) return true;
    }
  }
  return false;
}

Flow flow_of(const Decoded& decoded) {
  const bool direct = decoded.raw.imm[0].is_relative;
  switch (decoded.mnemonic) {
    case ZYDIS_MNEMONIC_JMP: return direct ? Flow::jump : Flow::indirect_jump;
    case ZYDIS_MNEMONIC_CALL: return direct ? Flow::call : Flow::indirect_call;
    case ZYDIS_MNEMONIC_RET: return Flow::ret;
    case ZYDIS_MNEMONIC_SYSCALL:
    case ZYDIS_MNEMONIC_SYSENTER:
    case ZYDIS_MNEMONIC_INT: return Flow::system_call;
    case ZYDIS_MNEMONIC_UD0:
    case ZYDIS_MNEMONIC_UD1:
    case ZYDIS_MNEMONIC_UD2:
    case ZYDIS_MNEMONIC_HLT:
    case ZYDIS_MNEMONIC_INT3: return Flow::halt;
    default: return direct ? Flow::conditional_jump : Flow::next;
  }
}

bool steps_safely(const Decoded& decoded) {
  switch (decoded.meta.category) {
    case ZYDIS_CATEGORY_BINARY:
      return decoded.mnemonic != ZYDIS_MNEMONIC_DIV && decoded.mnemonic != ZYDIS_MNEMONIC_IDIV;
    case ZYDIS_CATEGORY_DATAXFER:  // but not to or from a segment register
      return decoded.opcode_map != ZYDIS_OPCODE_MAP_DEFAULT ||
             (decoded.opcode != 0x8c && decoded.opcode != 0x8e);
    case ZYDIS_CATEGORY_LOGICAL:
    case ZYDIS_CATEGORY_LOGICAL_FP:
    case ZYDIS_CATEGORY_SHIFT:
    case ZYDIS_CATEGORY_ROTATE:
    case ZYDIS_CATEGORY_BITBYTE:
    case ZYDIS_CATEGORY_SETCC:
    case ZYDIS_CATEGORY_CMOV:
    case ZYDIS_CATEGORY_CONVERT:
    case ZYDIS_CATEGORY_SSE: return true;
    default: break;
  }
  switch (decoded.mnemonic) {
    case ZYDIS_MNEMONIC_RET:
    case ZYDIS_MNEMONIC_JMP:
    case ZYDIS_MNEMONIC_CALL: return decoded.meta.branch_type == ZYDIS_BRANCH_TYPE_NEAR;
    case ZYDIS_MNEMONIC_PUSH:
    case ZYDIS_MNEMONIC_POP: return decoded.opcode_map == ZYDIS_OPCODE_MAP_DEFAULT;
    case ZYDIS_MNEMONIC_LEA:
    case ZYDIS_MNEMONIC_LEAVE:
    case ZYDIS_MNEMONIC_ENDBR64: return true;
    default: return false;
  }
}

// The rules of the kernel's arch/x86/kernel/uprobes.c, less what some release gets wrong.
Probing probing_of(const Decoded& decoded, Bytes code) {
  // Kernels take the byte after a VEX or EVEX prefix for a plain opcode, and may emulate that.
  if (decoded.encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY) return Probing::unsafe;
  if (has_prefix(decoded, {0xf0, 0x26, 0x2e, 0x36, 0x3e, 0x67})) return Probing::unsafe;
  const std::uint8_t opcode = decoded.opcode;
  const bool one_byte = decoded.opcode_map == ZYDIS_OPCODE_MAP_DEFAULT;
  const bool two_byte = decoded.opcode_map == ZYDIS_OPCODE_MAP_0F;
  if (decoded.raw.imm[0].is_relative) {
    const bool jump_or_call = one_byte && (opcode == 0xe8 || opcode == 0xe9 || opcode == 0xeb);
    const bool on_flags = (one_byte && opcode >> 4 == 7) || (two_byte && opcode >> 4 == 8);
    const bool plain = (jump_or_call || on_flags) && !has_prefix(decoded, {0x66});
    return plain ? Probing::emulated : Probing::unsafe;
  }
  // Opcode 90 is always skipped, also where a prefix makes it xchg r8, rax.
  if (one_byte && opcode == 0x90) {
    return decoded.mnemonic == ZYDIS_MNEMONIC_NOP ? Probing::emulated : Probing::unsafe;
  }
  // Kernels since 6.18 turn a nop of 5 or of 10 bytes into a call, which writes in the red zone.
  if (two_byte && opcode == 0x1f) {
    return decoded.length % 5 == 0 ? Probing::unsafe : Probing::long_nop;
  }
  if (one_byte && opcode >> 3 == 0x50 >> 3 &&
      (decoded.length == 1 || (decoded.length == 2 && code[0] == 0x41))) {
    return Probing::emulated;
  }
  return steps_safely(decoded) ? Probing::stepped : Probing::unsafe;
}

bool is_implausible(const Decoded& decoded, Bytes code) {
  const auto category = decoded.meta.category;
  return (decoded.length == 2 && code[0] == 0 && code[1] == 0) ||
         decoded.meta.branch_type == ZYDIS_BRANCH_TYPE_FAR || category == ZYDIS_CATEGORY_IO ||
         category == ZYDIS_CATEGORY_IOSTRINGOP ||
         ((decoded.attributes & ZYDIS_ATTRIB_IS_PRIVILEGED) != 0 &&
          decoded.mnemonic != ZYDIS_MNEMONIC_HLT);
}

RegisterSet general_set(ZydisRegister name) {
  const Register general = general_register(name);
  return general == Register::none ? 0 : set_of(general);
}

Register low_register(const Operand& operand) {
  const bool low = operand.type == ZYDIS_OPERAND_TYPE_REGISTER &&
                   (operand.reg.value < ZYDIS_REGISTER_AH || operand.reg.value > ZYDIS_REGISTER_BH);
  return low ? general_register(operand.reg.value) : Register::none;
}

MemoryOperand memory_operand(const Operand& operand, VirtualAddress next) {
  const bool relative = operand.mem.base == ZYDIS_REGISTER_RIP;
  return {
      .base = general_register(operand.mem.base),
      .index = general_register(operand.mem.index),
      .displacement =
          static_cast<std::int64_t>(operand.mem.disp.value + (relative ? raw(next) : 0)),
      .scale = operand.mem.scale,
      .size = static_cast<std::uint8_t>(operand.size / 8),
      .rip_relative = relative,
      .thread_local_storage =
          operand.mem.segment == ZYDIS_REGISTER_FS || operand.mem.segment == ZYDIS_REGISTER_GS,
      .read = (operand.actions & ZYDIS_OPERAND_ACTION_MASK_READ) != 0,
      .written = (operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0,
  };
}

void add_operand(const Operand& operand, VirtualAddress next, Effects& effects) {
  if (operand.type == ZYDIS_OPERAND_TYPE_REGISTER) {
    const RegisterSet set = general_set(operand.reg.value);
    if ((operand.actions & ZYDIS_OPERAND_ACTION_MASK_READ) != 0) effects.reads |= set;
    if ((operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) == 0) return;
    effects.writes |= set;
    effects.writes_flags |= operand.reg.value == ZYDIS_REGISTER_RFLAGS;
    if ((operand.actions & ZYDIS_OPERAND_ACTION_WRITE) != 0 && operand.size >= 32) {
      effects.overwrites |= set;
    }
  } else if (operand.type == ZYDIS_OPERAND_TYPE_MEMORY) {
    effects.reads |= general_set(operand.mem.base) | general_set(operand.mem.index);
    if (operand.visibility != ZYDIS_OPERAND_VISIBILITY_HIDDEN) {
      effects.memory = memory_operand(operand, next);
    } else if (operand.mem.segment != ZYDIS_REGISTER_SS) {
      effects.irregular = true;
    }
  } else if (operand.type == ZYDIS_OPERAND_TYPE_IMMEDIATE && !operand.imm.is_relative) {
    effects.immediate = operand.imm.value.s;
  }
}

Effects::Operation operation_of(const Decoded& decoded, const Effects& effects) {
  using enum Effects::Operation;
  // Without this, a segment or a high byte register would pass for a missing operand.
  const int operands = (effects.destination != Register::none) +
                       (effects.source != Register::none) + effects.memory.has_value() +
                       effects.immediate.has_value();
  if (operands != decoded.operand_count_visible) return other;
  switch (decoded.mnemonic) {
    case ZYDIS_MNEMONIC_MOV: return move;
    case ZYDIS_MNEMONIC_MOVZX: return zero_extend;
    case ZYDIS_MNEMONIC_MOVSX:
    case ZYDIS_MNEMONIC_MOVSXD: return sign_extend;
    case ZYDIS_MNEMONIC_LEA: return address;
    case ZYDIS_MNEMONIC_ADD: return add;
    case ZYDIS_MNEMONIC_SUB: return effects.immediate ? add : other;
    case ZYDIS_MNEMONIC_PUSH: return decoded.operand_width == 64 ? push : other;
    case ZYDIS_MNEMONIC_POP: return decoded.operand_width == 64 ? pop : other;
    case ZYDIS_MNEMONIC_LEAVE: return leave;
    default: return other;
  }
}

}  // namespace

std::optional<Instruction> decode_instruction(Bytes code, VirtualAddress address) {
  const ZydisDecoder decoder = long_mode_decoder();
  Decoded decoded;
  if (!ZYAN_SUCCESS(
          ZydisDecoderDecodeInstruction(&decoder, nullptr, code.data(), code.size(), &decoded))) {
    return std::nullopt;
  }
  Instruction instruction{
      .address = address,
      .length = decoded.length,
      .flow = flow_of(decoded),
      .probing = probing_of(decoded, code),
      .condition = static_cast<std::uint8_t>(decoded.opcode & 0xf),
      .padding = decoded.mnemonic == ZYDIS_MNEMONIC_NOP || decoded.mnemonic == ZYDIS_MNEMONIC_INT3,
      .locked = code[0] == 0xf0,
      .no_track = (decoded.attributes & ZYDIS_ATTRIB_HAS_NOTRACK) != 0,
      .implausible = is_implausible(decoded, code),
  };
  if (decoded.raw.imm[0].is_relative) {
    instruction.target = instruction.end() + decoded.raw.imm[0].value.s;
  } else if ((decoded.attributes & ZYDIS_ATTRIB_IS_RELATIVE) != 0) {
    instruction.target = instruction.end() + decoded.raw.disp.value;
  }
  return instruction;
}

Effects effects_of(Bytes code, VirtualAddress address) {
  const ZydisDecoder decoder = long_mode_decoder();
  Decoded decoded;
  std::array<Operand, ZYDIS_MAX_OPERAND_COUNT> operands;
  Effects effects;
  if (!ZYAN_SUCCESS(
          ZydisDecoderDecodeFull(&decoder, code.data(), code.size(), &decoded, operands.data()))) {
    return {.reads = ~RegisterSet{0}, .writes = ~RegisterSet{0}, .irregular = true};
  }
  if (decoded.mnemonic == ZYDIS_MNEMONIC_NOP) return effects;
  for (unsigned i = 0; i < decoded.operand_count; ++i) {
    add_operand(operands[i], address + decoded.length, effects);
  }
  if (decoded.operand_count_visible >= 1) {
    const bool written = (operands[0].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0;
    (written ? effects.destination : effects.source) = low_register(operands[0]);
    effects.size = operands[0].size / 8;
  }
  if (decoded.operand_count_visible >= 2) {
    effects.source = low_register(operands[1]);
    effects.source_size = operands[1].size / 8;
  }
  effects.operation = operation_of(decoded, effects);
  if (decoded.mnemonic == ZYDIS_MNEMONIC_SUB && effects.immediate) {
    effects.immediate = -*effects.immediate;
  }
  if (decoded.mnemonic == ZYDIS_MNEMONIC_XOR && effects.destination != Register::none &&
      effects.destination == effects.source) {
    effects.operation = Effects::Operation::move;
    effects.source = Register::none;
    effects.immediate = 0;
    effects.reads = 0;
  }
  const bool vector = decoded.encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY;
  effects.irregular |= !vector && !steps_safely(decoded) && flow_of(decoded) == Flow::next;
  return effects;
}

}  // namespace utrace::symbolizer
