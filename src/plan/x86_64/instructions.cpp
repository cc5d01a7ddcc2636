#include "plan/x86_64/instructions.h"

#include <algorithm>

#include "plan/x86_64/indirect_jumps.h"
#include "plan/x86_64/switch_targets.h"
#include "symbolizer/instruction_reader.h"

namespace utrace::plan {
namespace {

// gcc's -mfunction-return=thunk ends each function with a jump to this code, which returns to the
// function's caller in a way that the processor cannot speculate on.
bool is_return_thunk(Bytes code) {
  constexpr std::uint8_t kThunk[] = {
      0xe8, 0x07, 0x00, 0x00, 0x00,              // call past the loop
      0xf3, 0x90, 0x0f, 0xae, 0xe8, 0xeb, 0xf9,  // pause; lfence; jmp back
      0x48, 0x8d, 0x64, 0x24, 0x08, 0xc3,        // lea 8(%rsp), %rsp; ret
  };
  return code.size() >= sizeof kThunk && std::ranges::equal(code.first(sizeof kThunk), kThunk);
}

// What the bytes of one instruction do not tell.
void put_in_context(const CodeMap& file, Instruction& instruction) {
  if (instruction.flow == Flow::jump && is_return_thunk(file.bytes_at(instruction.target))) {
    instruction.flow = Flow::ret;
    instruction.target = {};
  }
  // The kernel lets all probes on one instruction have only one semaphore, so ours and those of a
  // tool that traces the marker would refuse each other.
  if (instruction.padding && std::ranges::binary_search(file.markers, instruction.address))
    instruction.probing = Probing::unsafe;
}

// Code that no branch reaches is a landing pad or a computed goto's label, or else data.
bool holds_data(const Body& body) {
  std::vector<bool> reached;  // few functions need it
  const auto is_reached = [&](Body::Index index) -> bool {
    if (reached.empty()) reached = body.reached_from({0});
    return reached[index];
  };
  for (Body::Index index = 0; index < body.code.size(); ++index) {
    const Instruction& instruction = body.code[index];
    if (instruction.implausible && !is_reached(index)) return true;
    if (instruction.flow != Flow::next || !body.range.contains(instruction.target)) continue;
    const auto named = body.index_of(instruction.target);
    const auto memory = body.effects(index).memory;
    if (!named || (memory && memory->read)) return true;
    if (!is_reached(*named) && body.inner_jumps.empty() && body.departures.empty()) return true;
  }
  return false;
}

class X86Instructions final : public InstructionSet {
 public:
  Traits traits() const override {
    using enum Register;
    return {.kept_by_calls = symbolizer::set_of(rbx, rbp, r12, r13, r14, r15)};
  }

  std::optional<Instruction> decode(Bytes code, VirtualAddress address) const override {
    return reader_.decode(code, address);
  }

  symbolizer::Effects effects(Bytes code, VirtualAddress address) const override {
    return reader_.effects(code, address);
  }

  OrSkip<void> read(const CodeMap& file, Body& body) const override {
    body.code.reserve(body.range.size / 3);
    body.writes.reserve(body.code.capacity());
    if (!reader_.decode_all(body.bytes, body.range.start, body.code, body.writes))
      return tl::unexpected(SkipReason::undecodable);
    for (Instruction& instruction : body.code) put_in_context(file, instruction);
    body.index_code();
    if (const auto linked = link_branches(body); !linked) return linked;
    if (!classify_indirect_jumps(file, body)) return tl::unexpected(SkipReason::unclear_jump);
    if (holds_data(body)) return tl::unexpected(SkipReason::data_in_code);
    return {};
  }

  // This reads bytes, not instructions.
  std::vector<Body::Index> entered_by_neighbours(const CodeMap& file,
                                                 const Body& body) const override {
    constexpr std::uint64_t kNeighbourBytes = 256;
    std::vector<Body::Index> entered;
    const VirtualAddress from = body.range.start + -kNeighbourBytes;
    const Bytes bytes = file.bytes_at(from);
    for (std::uint64_t at = 0; at < kNeighbourBytes && at + 5 <= bytes.size(); ++at) {
      if (bytes[at] != 0xeb && bytes[at] != 0xe9) continue;
      const auto jump = decode(bytes.subspan(at), from + at);
      if (jump->end() > body.range.start || jump->target <= body.range.start) continue;
      if (const auto index = body.index_of(jump->target)) entered.push_back(*index);
    }
    return entered;
  }

  SwitchTargets switch_targets(const CodeMap& file, const HostFlow& flow) const override {
    return x86_64_switch_targets(file, flow);
  }

  // It jumps after an endbr64 at most.
  std::optional<VirtualAddress> slot_of_stub(const CodeMap& file,
                                             VirtualAddress stub) const override {
    auto first = decode(file.bytes_at(stub), stub);
    if (first && first->flow == Flow::next)
      first = decode(file.bytes_at(first->end()), first->end());
    if (!first || first->flow != Flow::indirect_jump) return std::nullopt;
    return first->target;
  }

  std::optional<Instruction> instruction_at(const CodeMap& file, CodeRange code,
                                            VirtualAddress address) const override {
    auto next = decode(file.bytes_at(code.start), code.start);
    while (next && next->address < address) next = decode(file.bytes_at(next->end()), next->end());
    return next && next->address == address ? next : std::nullopt;
  }

 private:
  mutable symbolizer::InstructionReader reader_;
};

}  // namespace

std::shared_ptr<const InstructionSet> x86_64_instructions() {
  return std::make_shared<const X86Instructions>();
}

}  // namespace utrace::plan
