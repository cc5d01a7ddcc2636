#include "plan/arm64/instructions.h"

#include <algorithm>

#include "plan/arm64/effects.h"
#include "plan/arm64/switches.h"
#include "plan/arm64/unsafe_places.h"
#include "plan/code/inlined/inline_flow.h"

namespace utrace::plan {
namespace {

class Arm64Instructions final : public InstructionSet {
 public:
  using Operation = symbolizer::arm64::Operation;
  using Kind = Operation::Kind;

  explicit Arm64Instructions(Arm64Tables tables) : tables_(std::move(tables)) {}

  // Clang before 15 describes a frame only from the end of its prologue, and not its epilogues.
  Traits traits() const override {
    constexpr std::uint32_t kX19ToX29 = 0x3ff80000;
    return {.kept_by_calls = common_registers(kX19ToX29),
            .steps_before_refused_return = true,
            .has_exact_unwind_tables = false};
  }

  std::optional<Instruction> decode(Bytes code, VirtualAddress address) const override {
    const auto operation = operation_in(code, address);
    return operation ? std::optional(operation->instruction) : std::nullopt;
  }

  symbolizer::Effects effects(Bytes code, VirtualAddress address) const override {
    return common_effects(operation_in(code, address).value_or(Operation{}));
  }

  symbolizer::Effects likely_effects(Bytes code, VirtualAddress address) const override {
    return plan::likely_effects(read_at<std::uint32_t>(code, 0).value_or(0),
                                operation_in(code, address).value_or(Operation{}));
  }

  OrSkip<void> read(const CodeMap& file, Body& body) const override {
    std::vector<Operation> operations;
    for (std::uint64_t offset = 0; offset < body.range.size; offset += kWord) {
      const auto next = operation_in(body.bytes.subspan(offset), body.range.start + offset);
      if (!next) return tl::unexpected(SkipReason::undecodable);
      operations.push_back(moved_away(file, body.range, *next).value_or(*next));
    }
    const std::size_t pool = start_of_go_pool(body.range, operations);
    for (Operation& constant : std::span(operations).subspan(pool))
      constant = symbolizer::arm64::decode(0, constant.instruction.address);
    if (!set_literals_aside(body.range, operations))
      return tl::unexpected(SkipReason::data_in_code);
    body.code.reserve(operations.size());
    for (const Operation& operation : operations) body.code.push_back(operation.instruction);
    body.index_code();
    if (const auto linked = link_branches(body); !linked) return linked;
    if (const auto known = classify_arm64_jumps(file, tables_, operations, body); !known)
      return known;
    const bool may_switch_to_pool =
        body.opaque_targets || (!body.table_targets.empty() && body.table_targets.back() >= pool);
    if (pool < operations.size() && may_switch_to_pool)
      return tl::unexpected(SkipReason::data_in_code);
    if (const auto checked = check_for_data(file, operations, body); !checked) return checked;
    if (!tables_.allows_bare_returns || !tables_.allows_bare_returns(body.range.start))
      exclude_bare_returns(file, body);
    exclude_exclusive_sequences(operations, body);
    if (tables_.has_go) exclude_go_restarts(operations, body);
    // All probes on one instruction share one semaphore, so a marker is left to its own tracers.
    for (Instruction& instruction : body.code) {
      if (instruction.padding && std::ranges::binary_search(file.markers, instruction.address))
        instruction.probing = Probing::unsafe;
    }
    return {};
  }

  std::vector<Body::Index> entered_by_neighbours(const CodeMap& file,
                                                 const Body& body) const override {
    constexpr std::uint64_t kReach = 512;
    std::vector<Body::Index> entered;
    for (const VirtualAddress from : {body.range.start + -kReach, body.range.end()}) {
      for (std::uint64_t offset = 0; offset < kReach; offset += kWord) {
        const auto branch = decode(file.bytes_at(from + offset), from + offset);
        if (!branch || branch->target <= body.range.start || !body.range.contains(branch->target))
          continue;
        if (const auto index = body.index_of(branch->target)) entered.push_back(*index);
      }
    }
    return entered;
  }

  SwitchTargets switch_targets(const CodeMap& /*file*/, const HostFlow& flow) const override {
    return [&flow](HostFlow::Index jump) {
      std::vector<HostFlow::Index> targets;
      for (const Body& body : flow.parts) {
        const HostFlow::Index first = flow.first_from(body.range.start);
        auto edge = std::ranges::lower_bound(body.cases, jump - first, {}, &Body::Edge::from);
        for (; edge != body.cases.end() && first + edge->from == jump; ++edge)
          targets.push_back(first + edge->to);
      }
      return targets;
    };
  }

  // It loads its slot after a bti at most.
  std::optional<VirtualAddress> slot_of_stub(const CodeMap& file,
                                             VirtualAddress stub) const override {
    for (const VirtualAddress start : {stub, stub + kWord}) {
      const auto page = operation_at(file, start);
      const auto load = operation_at(file, start + kWord);
      if (page && load && page->kind == Kind::page && load->loads &&
          load->source == page->destination)
        return VirtualAddress(page->immediate + load->immediate);
    }
    return std::nullopt;
  }

  // It is judged as in its function, though not as a marker.
  std::optional<Instruction> instruction_at(const CodeMap& file, CodeRange code,
                                            VirtualAddress address) const override {
    CodeMap without_markers{file.instructions, file.bytes_at, file.code_around, file.slot_target,
                            file.is_self_inspecting};
    const auto body = decode_flow(without_markers, code);
    const auto index = body ? body->index_of(address) : std::nullopt;
    return index ? std::optional(body->code[*index]) : std::nullopt;
  }

 private:
  static constexpr std::uint64_t kWord = symbolizer::arm64::kInstructionSize;

  static std::optional<Operation> operation_in(Bytes code, VirtualAddress address) {
    const auto word = raw(address) % kWord == 0 ? read_at<std::uint32_t>(code, 0) : std::nullopt;
    return word ? std::optional(symbolizer::arm64::decode(*word, address)) : std::nullopt;
  }

  static std::optional<Operation> operation_at(const CodeMap& file, VirtualAddress address) {
    return operation_in(file.bytes_at(address), address);
  }

  // For an erratum of the Cortex-A53, linkers move an instruction out of its function, and jump
  // there and back. That jump is no tail call.
  static std::optional<Operation> moved_away(const CodeMap& file, CodeRange range,
                                             const Operation& jump) {
    const Instruction& own = jump.instruction;
    if (own.flow != Flow::jump || range.contains(own.target)) return std::nullopt;
    auto moved = operation_at(file, own.target);
    const auto back = operation_at(file, own.target + kWord);
    if (!moved || !back || moved->instruction.flow != Flow::next ||
        moved->changes(arm64::kStackPointer) || back->instruction.flow != Flow::jump ||
        back->instruction.target != own.end())
      return std::nullopt;
    moved->instruction = {.address = own.address, .length = own.length};
    return moved;
  }

  // Go ends a function with a jump to itself that nothing reaches, and then its constants, some of
  // which nothing loads. Gives the function's end where it has no such jump.
  static std::size_t start_of_go_pool(CodeRange range, std::span<const Operation> operations) {
    VirtualAddress furthest = range.start;
    Flow before = Flow::next;
    for (std::size_t at = 0; at < operations.size(); ++at) {
      const Instruction& instruction = operations[at].instruction;
      if ((before == Flow::jump || before == Flow::ret) && instruction.flow == Flow::jump &&
          instruction.target == instruction.address && furthest < instruction.address)
        return at;
      if (range.contains(instruction.target)) furthest = std::max(furthest, instruction.target);
      before = instruction.flow;
    }
    return operations.size();
  }

  // Go and hand-written code keep constants among their instructions. False where it is unclear
  // which words those are.
  static bool set_literals_aside(CodeRange range, std::vector<Operation>& operations) {
    std::vector<bool> is_data(operations.size());
    std::vector<std::size_t> loads;
    for (std::size_t at = 0; at < operations.size(); ++at) {
      const Operation& load = operations[at];
      const std::uint64_t offset = load.immediate - raw(range.start);
      if (is_data[at] || load.kind != Kind::literal || offset >= range.size) continue;
      loads.push_back(at);
      for (std::size_t word = offset / kWord;
           word < is_data.size() && word < (offset + load.size) / kWord; ++word)
        is_data[word] = true;
    }
    for (std::size_t at = 0; at < operations.size(); ++at) {
      const Instruction instruction = operations[at].instruction;
      if (is_data[at]) {
        operations[at] = symbolizer::arm64::decode(0, instruction.address);
      } else if (range.contains(instruction.target) &&
                 is_data[(raw(instruction.target) - raw(range.start)) / kWord]) {
        return false;
      }
    }
    return std::ranges::none_of(loads, [&](std::size_t at) { return is_data[at]; });
  }

  // Code that no branch reaches is a landing pad or a computed goto's label, or else data.
  static OrSkip<void> check_for_data(const CodeMap& file, std::span<const Operation> operations,
                                     const Body& body) {
    const std::vector<bool> reached = body.reached_from({0});
    for (Body::Index index = 0; index < body.code.size(); ++index) {
      const Instruction& instruction = body.code[index];
      const bool goes_nowhere =
          instruction.target != VirtualAddress{} && file.bytes_at(instruction.target).empty();
      if (instruction.implausible && reached[index]) return tl::unexpected(SkipReason::undecodable);
      const auto named = static_cast<VirtualAddress>(
          operations[index].kind == Kind::address ? operations[index].immediate : 0);
      const auto label = body.range.contains(named) ? body.index_of(named) : std::nullopt;
      const bool names_data =
          body.range.contains(named) && (!label || (!reached[*label] && body.inner_jumps.empty()));
      if (names_data || (!reached[index] && (instruction.implausible || goes_nowhere)))
        return tl::unexpected(SkipReason::data_in_code);
    }
    return {};
  }

  Arm64Tables tables_;
};

}  // namespace

Arm64Tables arm64_tables_of(const symbolizer::Binary& binary, bool processor_lacks_bti) {
  // In a file that is built with BTI, an indirect branch meets a `bti` first, which really runs.
  // And Go's functions return only to Go's, which are never built with it.
  const bool is_all_safe = processor_lacks_bti || symbolizer::arm64::is_built_with_bti(binary);
  const auto allows_bare_returns =
      [&binary, is_all_safe, has_go = binary.go_runtime().has_value()](VirtualAddress address) {
        if (is_all_safe || !has_go) return is_all_safe;
        const auto function = binary.function_around(address);
        return function && function->language == symbolizer::Language::go;
      };
  return {.next_named = [&binary, named = std::optional<std::vector<VirtualAddress>>()](
                            VirtualAddress address) mutable -> std::optional<VirtualAddress> {
            if (!named) named = symbolizer::arm64::named_addresses(binary);
            const auto next = std::ranges::upper_bound(*named, address);
            return next == named->end() ? std::nullopt : std::optional(*next);
          },
          .pointer_at =
              [&binary](VirtualAddress address) {
                return symbolizer::arm64::pointer_at(binary, address);
              },
          .allows_bare_returns = allows_bare_returns,
          .has_go = binary.go_runtime().has_value()};
}

std::shared_ptr<const InstructionSet> arm64_instructions(Arm64Tables tables) {
  return std::make_shared<const Arm64Instructions>(std::move(tables));
}

}  // namespace utrace::plan
