#include "symbolizer/instruction_reader.h"

#include "x86_64/zydis.h"

namespace utrace::symbolizer {
namespace {

constexpr std::size_t kMostForms = 28 << 10;

template <class Signed>
std::int64_t number_at(Bytes code, std::size_t offset, bool is_signed) {
  Signed number = 0;
  std::memcpy(&number, &code[offset], sizeof number);
  if (is_signed) return number;
  return static_cast<std::int64_t>(static_cast<std::make_unsigned_t<Signed>>(number));
}

}  // namespace

std::int64_t InstructionReader::Field::in(Bytes code) const {
  switch (size) {
    case 1: return number_at<std::int8_t>(code, offset, is_signed);
    case 2: return number_at<std::int16_t>(code, offset, is_signed);
    case 4: return number_at<std::int32_t>(code, offset, is_signed);
    default: return number_at<std::int64_t>(code, offset, is_signed);
  }
}

inline InstructionReader::Form* InstructionReader::form_of(Bytes code) {
  std::size_t next = 0;
  for (const std::uint8_t byte : code) {
    next = nodes_[next][byte];
    if (next >= kFirstForm) {
      Form& form = forms_[next - kFirstForm];
      return form.instruction.length <= code.size() ? &form : nullptr;
    }
    if (next == 0) return add_form(code);
  }
  return nullptr;
}

InstructionReader::Form* InstructionReader::add_form(Bytes code) {
  if (forms_.size() == kMostForms || nodes_.size() + ZYDIS_MAX_INSTRUCTION_LENGTH > kFirstForm)
    return nullptr;
  const ZydisDecoder decoder = long_mode_decoder();
  ZydisDecodedInstruction decoded;
  const auto instruction = decode_instruction(code, {});
  // In other encodings the last byte can be an opcode or a register, or the displacement is scaled.
  if (!instruction ||
      !ZYAN_SUCCESS(
          ZydisDecoderDecodeInstruction(&decoder, nullptr, code.data(), code.size(), &decoded)) ||
      decoded.encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY || decoded.raw.imm[1].size != 0 ||
      decoded.length != instruction->length) {
    return nullptr;
  }
  const auto& constant = decoded.raw.imm[0];
  Form form{
      .instruction = *instruction,
      .displacement = {decoded.raw.disp.offset,
                       static_cast<std::uint8_t>(decoded.raw.disp.size / 8)},
      .constant = {constant.offset, static_cast<std::uint8_t>(constant.size / 8),
                   constant.is_signed != 0},
      .subtracts = decoded.mnemonic == ZYDIS_MNEMONIC_SUB,
  };
  if ((decoded.attributes & ZYDIS_ATTRIB_IS_RELATIVE) != 0) form.distance = form.displacement;
  if (constant.is_relative != 0) form.distance = form.constant;

  const Bytes head = code.first(decoded.length - form.displacement.size - form.constant.size);
  std::size_t node = 0;
  for (const std::uint8_t byte : head.first(head.size() - 1)) {
    if (nodes_[node][byte] == 0) {
      nodes_[node][byte] = nodes_.size();
      nodes_.emplace_back();
    }
    node = nodes_[node][byte];
    // No form begins with another, unless the file is being written over.
    if (node >= kFirstForm) return nullptr;
  }
  nodes_[node][head.back()] = kFirstForm + forms_.size();
  form.writes = effects_.emplace_back(effects_of(code, {})).writes;
  return &forms_.emplace_back(form);
}

std::optional<Instruction> InstructionReader::decode(Bytes code, VirtualAddress address) {
  const Form* form = form_of(code);
  if (form == nullptr) return decode_instruction(code, address);
  std::optional<Instruction> instruction = form->instruction;
  instruction->address = address;
  if (form->distance.size != 0)
    instruction->target = address + form->instruction.length + form->distance.in(code);
  return instruction;
}

bool InstructionReader::decode_all(Bytes code, VirtualAddress start,
                                   std::vector<Instruction>& instructions) {
  std::vector<RegisterSet> writes;
  return decode_all(code, start, instructions, writes);
}

bool InstructionReader::decode_all(Bytes code, VirtualAddress start,
                                   std::vector<Instruction>& instructions,
                                   std::vector<RegisterSet>& writes) {
  for (std::size_t offset = 0; offset < code.size();) {
    const Bytes rest = code.subspan(offset);
    const Form* form = form_of(rest);
    if (form == nullptr) {
      const auto rare = decode_instruction(rest, start + offset);
      if (!rare) return false;
      writes.push_back(effects_of(rest, rare->address).writes);
      offset += instructions.emplace_back(*rare).length;
      continue;
    }
    // Changed in place: a copy of what was just written in parts would stall the processor.
    Instruction& added = instructions.emplace_back(form->instruction);
    added.address = start + offset;
    writes.push_back(form->writes);
    offset += form->instruction.length;
    if (form->distance.size != 0) added.target = start + offset + form->distance.in(rest);
  }
  return true;
}

Effects InstructionReader::effects(Bytes code, VirtualAddress address) {
  const Form* form = form_of(code);
  if (form == nullptr) return effects_of(code, address);
  Effects effects = effects_[form - forms_.data()];
  if (effects.memory && form->displacement.size != 0) {
    const std::uint64_t origin =
        effects.memory->rip_relative ? raw(address) + form->instruction.length : 0;
    effects.memory->displacement = static_cast<std::int64_t>(origin + form->displacement.in(code));
  }
  if (effects.immediate && form->constant.size != 0)
    effects.immediate = form->subtracts ? -form->constant.in(code) : form->constant.in(code);
  return effects;
}

}  // namespace utrace::symbolizer
