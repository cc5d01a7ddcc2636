#include "arm64/spills.h"

#include <algorithm>

#include "arm64/aapcs.h"
#include "cursor.h"
#include "types/locations.h"

namespace utrace::symbolizer::types {

Arm64Spills::Arm64Spills(const Binary& binary, CodeRange code) {
  constexpr std::uint64_t kLongestRun = 1024;
  for (std::uint8_t number = 0; number < kAapcsRegisters; ++number)
    registers_[number].source = Source{number};
  registers_[arm64::kStackPointer].stack = 0;
  const Bytes bytes = slice(binary.bytes_at(code.start), 0, std::min(code.size, kLongestRun));
  for (std::uint64_t at = 0; const auto word = read_at<std::uint32_t>(bytes, at);
       at += sizeof *word) {
    const arm64::Operation operation = arm64::decode(*word, code.start + at);
    const bool leaves_frame = operation.changes(arm64::kStackPointer) &&
                              operation.advance.value_or(0) + operation.immediate > 0;
    if (operation.instruction.flow != Flow::next || leaves_frame) break;
    execute(operation);
  }
}

void Arm64Spills::execute(const arm64::Operation& operation) {
  using Kind = arm64::Operation::Kind;
  const auto before = registers_;
  const Content& base = before[operation.source];
  for (unsigned number = 0; number < arm64::kNoRegister; ++number) {
    if (operation.changes(number)) registers_[number] = {};
  }
  if (operation.kind == Kind::add_constant && operation.destination != arm64::kNoRegister) {
    Content& sum = registers_[operation.destination];
    if (operation.immediate == 0) sum.source = base.source;
    if (base.stack) sum.stack = *base.stack + operation.immediate;
  }
  if (operation.kind != Kind::memory || !base.stack || operation.index != arm64::kNoRegister)
    return;
  if (operation.advance) registers_[operation.source].stack = *base.stack + *operation.advance;
  std::int64_t offset = *base.stack + operation.immediate;
  for (const std::uint8_t number : operation.moved) {
    if (number != arm64::kNoRegister && operation.loads)
      registers_[number].source = source_at(offset);
    if (number != arm64::kNoRegister && operation.stores)
      first_stored_.emplace(offset, before[number].source);
    offset += operation.size / 2;
  }
}

std::optional<Arm64Spills::Source> Arm64Spills::source_at(std::int64_t offset) const {
  if (offset >= 0) return Source{.offset = offset};
  const auto found = first_stored_.find(offset);
  return found == first_stored_.end() ? std::nullopt : found->second;
}

std::optional<Arm64Spills::Source> Arm64Spills::source_of(Die function, Die parameter,
                                                          std::uint32_t offset) const {
  const auto only_operation = [](Die die, unsigned name) {
    const auto ranges = location_ranges(die, name);
    return ranges.size() == 1 && ranges[0].throughout && ranges[0].expression.size() == 1
               ? ranges[0].expression[0]
               : Dwarf_Op{};
  };
  const Dwarf_Op home = only_operation(parameter, DW_AT_location);
  const auto number = home.atom == DW_OP_fbreg
                          ? numbered(only_operation(function, DW_AT_frame_base), DW_OP_reg0)
                          : numbered(home, DW_OP_breg0);
  const auto base = number ? registers_[*number].stack : std::nullopt;
  return base ? source_at(static_cast<std::int64_t>(*base + home.number + offset)) : std::nullopt;
}

bool takes_result_buffer(const Binary& binary, CodeRange code) {
  using Kind = arm64::Operation::Kind;
  constexpr std::uint64_t kLongestPrologue = 256;
  constexpr std::uint64_t kProbingLoop = 16;  // it touches each page of a large frame
  const Bytes bytes = slice(binary.bytes_at(code.start), 0, std::min(code.size, kLongestPrologue));
  for (std::uint64_t at = 0; const auto word = read_at<std::uint32_t>(bytes, at);
       at += sizeof *word) {
    const arm64::Operation operation = arm64::decode(*word, code.start + at);
    const bool is_copied_or_followed =
        (operation.kind == Kind::add_constant || operation.kind == Kind::memory) &&
        operation.source == arm64::kResultBuffer;
    if (is_copied_or_followed ||
        (operation.stores && std::ranges::count(operation.moved, arm64::kResultBuffer) > 0))
      return true;
    const Instruction& instruction = operation.instruction;
    const CodeRange nearby{instruction.address + -kProbingLoop, 2 * kProbingLoop};
    const bool goes_on = instruction.flow == Flow::next ||
                         (instruction.flow != Flow::call && nearby.contains(instruction.target));
    if (!goes_on || operation.changes(arm64::kResultBuffer)) break;
  }
  return false;
}

}  // namespace utrace::symbolizer::types
