#pragma once

#include <vector>

#include "elf/elf_file.h"

namespace utrace::symbolizer {

// An address that an instruction names.
struct Reference {
  enum class Kind : std::uint8_t { call, jump, value, load };
  Kind kind = Kind::value;
  VirtualAddress target{};       // for a load, also in a call or jump through memory: the slot
  VirtualAddress instruction{};  // of a direct call or jump
};

// In order, up to the first bytes that are no instruction.
std::vector<Reference> references_in(const ElfFile& file, CodeRange code);

namespace x86_64 {
std::vector<Reference> references_in(const ElfFile& file, CodeRange code);
}
namespace arm64 {
std::vector<Reference> references_in(const ElfFile& file, CodeRange code);
// Whether two or more direct calls or jumps go there from nearby.
bool has_several_callers(const ElfFile& file, VirtualAddress function);
}  // namespace arm64

}  // namespace utrace::symbolizer
