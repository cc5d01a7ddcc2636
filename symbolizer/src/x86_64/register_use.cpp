#include "x86_64/register_use.h"

#include <algorithm>

namespace utrace::symbolizer::types {
namespace {

constexpr RegisterSet kFlags = RegisterSet::of(kTrackedRegisters);
constexpr RegisterSet kEverything{~std::uint64_t{0}};
constexpr RegisterSet kResultRegisters =
    RegisterSet::of(ValueRegister::ax) | RegisterSet::of(ValueRegister::dx);
constexpr std::size_t kMostOperationsAnalysed = 50'000;

// What can become of the values that registers hold at some point.
struct Fate {
  RegisterSet live;      // something may read them, also a callee
  RegisterSet consumed;  // an instruction of this function reads them
  RegisterSet returned;  // they can last until a `ret`

  bool operator==(const Fate&) const = default;
};

struct FlowNode {
  VirtualAddress address{};
  Effect effect;
  RegisterSet sole_output;  // the one register that it exists to compute, if any
  bool calls = false;
  bool returns = false;
  bool falls_through = true;
  bool jumps = false;
  std::optional<VirtualAddress> target;
  Fate before;
};

FlowNode node_of(const Operation& operation) {
  FlowNode node{operation.address, effect_of(operation)};
  const auto first = register_number(operation.slots[0]);
  const bool has_side_effect = (operation.info.attributes & ZYDIS_ATTRIB_HAS_LOCK) != 0 ||
                               operation.slots[0].visibility != ZYDIS_OPERAND_VISIBILITY_EXPLICIT;
  // No result is an address in the function's own frame, but black_box leaves many.
  const bool takes_stack_address = node.effect.reads.has(ValueRegister::sp) &&
                                   (operation.mnemonic() == ZYDIS_MNEMONIC_LEA ||
                                    operation.slots[1].type == ZYDIS_OPERAND_TYPE_REGISTER);
  if (first && node.effect.writes == RegisterSet::of(*first) && !has_side_effect &&
      !takes_stack_address) {
    node.sole_output = node.effect.writes;
  }
  node.returns = operation.is(ZYDIS_CATEGORY_RET);
  node.jumps = operation.is(ZYDIS_CATEGORY_COND_BR) || operation.is(ZYDIS_CATEGORY_UNCOND_BR);
  node.target = node.jumps ? operation.branch_target() : std::nullopt;
  node.falls_through = !node.returns && !operation.is(ZYDIS_CATEGORY_UNCOND_BR) &&
                       operation.mnemonic() != ZYDIS_MNEMONIC_UD2;
  if (operation.is(ZYDIS_CATEGORY_CALL) || operation.is(ZYDIS_CATEGORY_SYSCALL)) {
    node.calls = true;
    node.effect.overwrites = kEverything;
  }
  return node;
}

Fate fate_after(const std::vector<FlowNode>& nodes, std::size_t index) {
  const FlowNode& node = nodes[index];
  Fate after{.returned = node.returns ? kEverything : RegisterSet{}};
  const auto join = [&](const FlowNode& next) {
    after.live |= next.before.live;
    after.consumed |= next.before.consumed;
    after.returned |= next.before.returned;
  };
  if (node.falls_through && index + 1 < nodes.size()) join(nodes[index + 1]);
  if (!node.jumps) return after;
  const auto found = std::partition_point(nodes.begin(), nodes.end(), [&](const FlowNode& other) {
    return other.address < node.target;
  });
  if (found != nodes.end() && found->address == node.target) {
    join(*found);
  } else {
    after.live = kEverything;
  }
  return after;
}

void solve_flow(std::vector<FlowNode>& nodes) {
  for (bool changed = true; changed;) {
    changed = false;
    for (std::size_t index = nodes.size(); index-- > 0;) {
      FlowNode& node = nodes[index];
      const Fate after = fate_after(nodes, index);
      const Effect& effect = node.effect;
      const Fate before{
          node.calls ? kEverything - kFlags : effect.reads | (after.live - effect.overwrites),
          effect.reads | (after.consumed - effect.overwrites), after.returned - effect.overwrites};
      changed |= before != node.before;
      node.before = before;
    }
  }
}

}  // namespace

Effect effect_of(const Operation& operation) {
  Effect effect;
  if (operation.is(ZYDIS_CATEGORY_WIDENOP) || operation.is(ZYDIS_CATEGORY_NOP)) return effect;
  const auto add = [](RegisterSet& set, std::optional<int> number) {
    if (number) set |= RegisterSet::of(*number);
  };
  for (const ZydisDecodedOperand& operand : operation.operands()) {
    if (operand.type == ZYDIS_OPERAND_TYPE_MEMORY) {
      add(effect.reads, register_number(operand.mem.base));
      add(effect.reads, register_number(operand.mem.index));
      continue;
    }
    const auto number = register_number(operand);
    if ((operand.actions & ZYDIS_OPERAND_ACTION_MASK_READ) != 0 && !operation.ignores_input()) {
      add(effect.reads, number);
    }
    if ((operand.actions & ZYDIS_OPERAND_ACTION_WRITE) != 0) add(effect.overwrites, number);
    if ((operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0) add(effect.writes, number);
  }
  // A push makes room on the stack with whatever rax holds.
  if (operation.is(ZYDIS_CATEGORY_PUSH)) effect.reads = effect.reads - kResultRegisters;
  if (const ZydisAccessedFlags* flags = operation.info.cpu_flags) {
    if (flags->tested != 0) effect.reads |= kFlags;
    if ((flags->modified | flags->set_0 | flags->set_1) != 0) effect.overwrites |= kFlags;
  }
  return effect;
}

RegisterUse register_use(const Binary& binary, const Function& function) {
  std::vector<CodeRange> ranges = function.cold_parts;
  ranges.push_back(function.code);
  std::sort(ranges.begin(), ranges.end(),
            [](const CodeRange& left, const CodeRange& right) { return left.start < right.start; });
  std::vector<FlowNode> nodes;
  for (const CodeRange& range : ranges) {
    const bool decoded = for_each_operation(binary, range, [&](const Operation& operation) {
      nodes.push_back(node_of(operation));
      nodes.back().falls_through &= range.contains(operation.next());
      return nodes.size() <= kMostOperationsAnalysed;
    });
    if (!decoded || nodes.size() > kMostOperationsAnalysed) return {.inputs = kEverything};
  }
  solve_flow(nodes);

  RegisterUse use;
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    const FlowNode& node = nodes[index];
    if (node.address == function.code.start) {
      use.inputs = node.before.live;
      use.consumed = node.before.consumed;
    }
    use.written |= node.effect.writes;
    if (node.sole_output.empty()) continue;
    const Fate after = fate_after(nodes, index);
    if (!(node.effect.overwrites & kFlags & after.live).empty()) continue;
    use.prepared |= (node.sole_output & after.returned) - after.live;
  }
  return use;
}

}  // namespace utrace::symbolizer::types
