#pragma once

// What the planners of this folder need to know of a processor. They find its result register,
// frame pointer and stack pointer as `rax`, `rbp` and `rsp`, whichever it is.

#include <functional>
#include <optional>
#include <vector>

#include "plan/code/body.h"

namespace utrace::plan {

struct HostFlow;

class InstructionSet {
 public:
  struct Traits {
    symbolizer::RegisterSet kept_by_calls = 0;
    // A return that takes no probe gets a stepped one ahead of it, if no emulated one will do.
    bool steps_before_refused_return = false;
    // Whether its compilers' unwind tables hold at every instruction, and not only at calls.
    bool has_exact_unwind_tables = true;
  };
  // The nodes that an indirect jump goes to; none where that is not known.
  using SwitchTargets = std::function<std::vector<std::uint32_t>(std::uint32_t jump)>;

  virtual ~InstructionSet() = default;

  virtual Traits traits() const = 0;
  // `code` starts at `address`. Nothing where it holds no whole instruction.
  virtual std::optional<Instruction> decode(Bytes code, VirtualAddress address) const = 0;
  virtual symbolizer::Effects effects(Bytes code, VirtualAddress address) const = 0;
  // Where `effects` counts every register as read to be safe, this names the likely ones.
  virtual symbolizer::Effects likely_effects(Bytes code, VirtualAddress address) const {
    return effects(code, address);
  }

  // Gives a body that has its bytes its instructions and their flow. It fails unless they look
  // like nothing but code, and marks as unsafe those that are so only where they stand.
  virtual OrSkip<void> read(const CodeMap& file, Body& body) const = 0;
  // Hand-written variants of a routine stand next to it and jump past its first instructions, as
  // mempcpy does into memmove. A false find only stops a slide.
  virtual std::vector<Body::Index> entered_by_neighbours(const CodeMap& file,
                                                         const Body& body) const = 0;
  // For a flow whose nodes have their instructions. It and `file` must outlive the result.
  virtual SwitchTargets switch_targets(const CodeMap& file, const HostFlow& flow) const = 0;
  // The pointer that a PLT stub jumps through.
  virtual std::optional<VirtualAddress> slot_of_stub(const CodeMap& file,
                                                     VirtualAddress stub) const = 0;
  // The instruction that begins at `address`, in the code around it.
  virtual std::optional<Instruction> instruction_at(const CodeMap& file, CodeRange code,
                                                    VirtualAddress address) const = 0;
};

}  // namespace utrace::plan
