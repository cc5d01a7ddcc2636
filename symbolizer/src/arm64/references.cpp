#include "references.h"

#include <algorithm>
#include <array>

#include "cursor.h"
#include "parts.h"
#include "symbolizer/arm64.h"

namespace utrace::symbolizer::arm64 {
namespace {

// An address takes two instructions: adrp gives its page, and an add, a load or a store the rest.
// This reads in the order of addresses, so beyond a jump a register may have another page after
// all.
template <class Visit>
void for_each_reference(Bytes code, VirtualAddress start, bool across_jumps, Visit visit) {
  using Kind = Operation::Kind;
  std::array<std::uint64_t, kNoRegister + 1> pages{};
  std::uint32_t known = 0;
  VirtualAddress next = start;
  for_each_record<std::uint32_t>(code, [&](std::uint32_t word) {
    const Operation operation = decode(word, std::exchange(next, next + kInstructionSize));
    const Instruction& instruction = operation.instruction;
    const bool in_page = operation.source != kNoRegister && (known >> operation.source & 1) != 0;
    const VirtualAddress named{(in_page ? pages[operation.source] : 0) + operation.immediate};
    if (instruction.target != VirtualAddress{}) {
      visit(
          Reference{instruction.flow == Flow::call ? Reference::Kind::call : Reference::Kind::jump,
                    instruction.target, instruction.address});
    } else if (operation.kind == Kind::address ||
               (in_page && operation.kind == Kind::add_constant)) {
      visit(Reference{Reference::Kind::value, named});
    } else if (operation.kind == Kind::literal || (in_page && operation.kind == Kind::memory)) {
      visit(Reference{Reference::Kind::load, named});
    }
    known &= ~operation.writes;
    if (operation.kind == Kind::page && operation.destination != kNoRegister) {
      pages[operation.destination] = operation.immediate;
      known |= operation.writes;
    }
    if (!across_jumps && instruction.flow != Flow::next &&
        instruction.flow != Flow::conditional_jump)
      known = 0;
  });
}

}  // namespace

bool has_several_callers(const ElfFile& file, VirtualAddress function) {
  // Compilers place a local function among its callers.
  constexpr std::uint64_t kReach = 256 << 10;
  constexpr std::uint32_t kDistanceBits = 0x03ffffff;
  const auto section = std::ranges::find_if(file.sections(), [&](const Section& one) {
    return (one.header.sh_flags & SHF_EXECINSTR) != 0 && one.range().contains(function);
  });
  if (section == file.sections().end()) return false;
  const std::uint64_t target = raw(function) - raw(section->range().start);
  std::uint64_t at = target - std::min(target, kReach);
  unsigned callers = 0;
  for_each_record<std::uint32_t>(slice(section->bytes, at, 2 * kReach), [&](std::uint32_t word) {
    const bool is_branch = (word & 0x7c000000) == 0x14000000;  // b or bl
    callers += is_branch && (((target - at) / kInstructionSize ^ word) & kDistanceBits) == 0;
    at += kInstructionSize;
  });
  return callers > 1;
}

std::vector<Reference> references_in(const ElfFile& file, CodeRange code) {
  std::vector<Reference> references;
  for_each_reference(slice(file.bytes_at(code.start), 0, code.size), code.start, true,
                     [&](const Reference& found) { references.push_back(found); });
  return references;
}

std::vector<VirtualAddress> named_addresses(const Binary& binary) {
  const ElfFile& file = binary.parts().file;
  std::vector<VirtualAddress> named;
  // Sections, as a segment of code often holds the constants too. Only corrupt ones overlap.
  std::uint64_t unread = file.image().size();
  for (const Section& section : file.sections()) {
    if (section.header.sh_addr != 0 && !section.bytes.empty())
      named.push_back(section.range().end());
    if ((section.header.sh_flags & SHF_EXECINSTR) == 0 || section.bytes.size() > unread) continue;
    unread -= section.bytes.size();
    for_each_reference(section.bytes, section.range().start, false, [&](const Reference& found) {
      if (found.instruction == VirtualAddress{}) named.push_back(found.target);
    });
  }
  std::ranges::sort(named);
  named.erase(std::unique(named.begin(), named.end()), named.end());
  return named;
}

std::optional<VirtualAddress> pointer_at(const Binary& binary, VirtualAddress address) {
  return binary.parts().relocations().pointer_at(address);
}

// The segment has one note, named "GNU". Each property in that is a type, a size and padded data.
bool is_built_with_bti(const Binary& binary) {
  const ElfFile& file = binary.parts().file;
  const Elf64_Phdr* segment = file.segment(PT_GNU_PROPERTY);
  const Bytes note = segment != nullptr ? file.segment_bytes(*segment) : Bytes{};
  std::uint64_t at = sizeof(Elf64_Nhdr) + sizeof ELF_NOTE_GNU;
  while (const auto size = read_at<std::uint32_t>(note, at + 4)) {
    if (read_at<std::uint32_t>(note, at) == GNU_PROPERTY_AARCH64_FEATURE_1_AND) {
      const std::uint32_t features = read_at<std::uint32_t>(note, at + 8).value_or(0);
      return (features & GNU_PROPERTY_AARCH64_FEATURE_1_BTI) != 0;
    }
    at += 8 + (std::uint64_t{*size} + 7) / 8 * 8;
  }
  return false;
}

}  // namespace utrace::symbolizer::arm64
