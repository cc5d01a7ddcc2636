#pragma once

#include <Zydis/Zydis.h>

#include <array>

#include "symbolizer/instruction.h"

namespace utrace::symbolizer {

inline ZydisDecoder long_mode_decoder() {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  return decoder;
}

// The general register that `part` belongs to, if any.
inline Register general_register(ZydisRegister part) {
  using enum Register;
  static constexpr std::array kByEncoding = {rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi,
                                             r8,  r9,  r10, r11, r12, r13, r14, r15};
  const ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, part);
  const bool general = whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15;
  return general ? kByEncoding[whole - ZYDIS_REGISTER_RAX] : none;
}

}  // namespace utrace::symbolizer
