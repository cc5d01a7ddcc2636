#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "symbolizer/instruction.h"

namespace utrace::symbolizer {

// Gives what `decode_instruction` and `effects_of` give, in a fraction of the time where there is
// much code. An instruction's *form* is its bytes up to its displacement or constant. A program has
// few forms, and each is decoded only once. The reader grows to at most 5 MB, and is for one
// thread.
class InstructionReader {
 public:
  std::optional<Instruction> decode(Bytes code, VirtualAddress address);
  // Appends one instruction after another. False unless the last ends with the code.
  bool decode_all(Bytes code, VirtualAddress start, std::vector<Instruction>& instructions);
  // The same, and appends each one's `Effects::writes`, which costs far less than to ask for it.
  bool decode_all(Bytes code, VirtualAddress start, std::vector<Instruction>& instructions,
                  std::vector<RegisterSet>& writes);
  Effects effects(Bytes code, VirtualAddress address);

 private:
  // A number within an instruction.
  struct Field {
    std::uint8_t offset = 0;
    std::uint8_t size = 0;  // 0 where there is none
    bool is_signed = true;

    std::int64_t in(Bytes code) const;
  };
  struct Form {
    Instruction instruction;  // all but its address and target
    Field distance;           // from its end to its target
    Field displacement;
    Field constant;
    bool subtracts = false;
    RegisterSet writes = 0;
  };
  // By an instruction's next byte: 0, the index of a further node, or kFirstForm plus a form's.
  using Node = std::array<std::uint16_t, 256>;
  static constexpr std::size_t kFirstForm = 4096;

  // Null for an instruction that is invalid, cut short or of a kind that is not kept.
  Form* form_of(Bytes code);
  Form* add_form(Bytes code);

  std::vector<Node> nodes_{1};
  std::vector<Form> forms_;
  std::vector<Effects> effects_;  // of each form
};

}  // namespace utrace::symbolizer
