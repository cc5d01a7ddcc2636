#pragma once

// DWARF often places an argument only some instructions into a function, once it has been moved
// or spilled. This follows each byte through the function's first straight run of code, to tell
// where it was at entry.

#include <map>
#include <vector>

#include "base/value_layout.h"
#include "x86_64/operands.h"

namespace utrace::symbolizer::types {

// Where one byte was at the function's entry.
struct Origin {
  enum class Place : std::uint8_t {
    unknown,
    in_register,   // byte `offset` of `base`
    in_memory,     // at `base` + `offset`
    behind_stack,  // at `offset` from the pointer at the stack pointer + `slot`
  };
  Place place = Place::unknown;
  ValueRegister base = ValueRegister::ax;
  std::int32_t slot = 0;
  std::int32_t offset = 0;

  bool known() const { return place != Place::unknown; }
  bool on_stack() const { return place == Place::in_memory && base == ValueRegister::sp; }
  Origin operator+(std::int64_t bytes) const;
  bool operator==(const Origin&) const = default;
};

// What a register holds.
struct Content {
  std::array<Origin, 16> bytes;
  std::optional<std::int64_t> stack;  // it is the entry stack pointer plus this
};

class EntryFlow {
 public:
  // A slot of the frame can hold several values in turn.
  enum class Moment { now, first_stored };

  EntryFlow(const Binary& binary, CodeRange code, std::span<const ValueRegister> arguments);

  // False where `address` is not ahead in the first straight run.
  bool run_to(VirtualAddress address);
  void run_to_end();

  const Content& in_register(int number) const { return registers_[number]; }
  // The byte at `displacement` from `address`.
  Origin load(const Content& address, std::int64_t displacement, Moment moment) const;
  // The stack or frame pointer as the prologue leaves it. After `run_to_end`.
  Content after_prologue(int number) const;

 private:
  bool step();
  void execute(const Operation& operation);
  bool execute_stack_move(const Operation& operation);
  bool execute_copy(const Operation& operation);
  void follow_prologue(const Operation& operation);
  Content address_of(const ZydisDecodedOperand& operand) const;
  Content read(const ZydisDecodedOperand& operand) const;
  void write(const ZydisDecodedOperand& operand, const Content& content);
  void store(std::optional<std::int64_t> stack, const Content& content, std::size_t size);

  const Binary* binary_;
  CodeRange code_;
  VirtualAddress next_;
  int steps_ = 0;
  bool ended_ = false;
  std::array<Content, kTrackedRegisters> registers_;
  std::map<std::int64_t, Origin> stack_;
  std::map<std::int64_t, Origin> first_stored_;
  enum class Prologue { saving, probing, over } prologue_ = Prologue::saving;
  std::optional<std::int64_t> frame_sp_ = 0;
  std::optional<std::int64_t> frame_bp_;
};

}  // namespace utrace::symbolizer::types
