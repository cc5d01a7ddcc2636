#include "plan/code/stack_flow.h"

#include <algorithm>

namespace utrace::plan {

using symbolizer::Effects;
using symbolizer::set_of;

std::optional<std::int64_t> StackState::of(Register base) const {
  return base == Register::rsp ? sp : base == Register::rbp ? bp : std::nullopt;
}

namespace {

std::optional<std::int64_t> moved(std::optional<std::int64_t> offset, std::int64_t by) {
  return offset ? std::optional(*offset + by) : std::nullopt;
}

// The stack address that a mov, lea or add puts in its destination, if it is one.
std::optional<std::int64_t> stack_address_made(const StackState& state, const Effects& effects) {
  if (effects.size != 8) return std::nullopt;
  if (effects.operation == Effects::Operation::move) return state.of(effects.source);
  if (effects.operation == Effects::Operation::add && effects.immediate) {
    return moved(state.of(effects.destination), *effects.immediate);
  }
  if (effects.operation == Effects::Operation::address && effects.memory->index == Register::none) {
    return moved(state.of(effects.memory->base), effects.memory->displacement);
  }
  return std::nullopt;
}

bool touches_return_address(const StackState& state, const Effects& effects) {
  if (!effects.memory || !(effects.memory->read || effects.memory->written)) return false;
  const auto at = moved(state.of(effects.memory->base), effects.memory->displacement);
  return at && *at < 8 && *at + effects.memory->size > 0;
}

// A pointer to the saved frame pointer is as good as one to the return address above it.
bool exposes_return_address(const StackState& state, const Effects& effects) {
  const auto made = stack_address_made(state, effects);
  const bool kept = effects.destination == Register::rsp || effects.destination == Register::rbp;
  return (made && !kept && *made >= -8 && *made < 8) || touches_return_address(state, effects);
}

}  // namespace

StackState StackState::after(const Instruction& instruction, const Effects& effects) const {
  if (instruction.flow != Flow::next) return *this;
  if (effects.operation == Effects::Operation::leave) return {moved(bp, 8), std::nullopt};
  StackState next = *this;
  const auto written = [&](Register name) {
    return effects.destination == name ? stack_address_made(*this, effects) : std::nullopt;
  };
  if (effects.operation == Effects::Operation::push) {
    next.sp = moved(sp, -8);
  } else if (effects.operation == Effects::Operation::pop && effects.destination != Register::rsp) {
    next.sp = moved(sp, 8);
  } else if ((effects.writes & set_of(Register::rsp)) != 0) {
    next.sp = written(Register::rsp);
  }
  if ((effects.writes & set_of(Register::rbp)) != 0) next.bp = written(Register::rbp);
  return next;
}

std::vector<StackState> stack_flow(const Body& body) {
  std::vector<StackState> states(body.code.size());
  std::vector<std::uint8_t> seen(body.code.size());
  std::vector<Body::Index> pending;
  std::vector<Body::Index> next;
  const auto changes = [&](Body::Index index, const StackState& state) {
    const StackState shared = seen[index] ? state.shared_with(states[index]) : state;
    if (seen[index] && shared == states[index]) return false;
    seen[index] = 1;
    states[index] = shared;
    return true;
  };
  const auto may_move_frame = [&](Body::Index index) {
    return body.writes.empty() || (body.writes[index] & set_of(Register::rsp, Register::rbp)) != 0;
  };
  if (changes(0, {0, std::nullopt})) pending.push_back(0);
  while (!pending.empty()) {
    Body::Index index = pending.back();
    pending.pop_back();
    StackState state = states[index];
    bool goes_on = true;
    while (goes_on && body.code[index].flow == Flow::next) {
      if (may_move_frame(index)) state = state.after(body.code[index], body.effects(index));
      goes_on = ++index < body.code.size() && changes(index, state);
      if (goes_on) state = states[index];
    }
    next.clear();
    if (goes_on) body.successors(index, next);
    std::ranges::copy_if(next, std::back_inserter(pending),
                         [&](Body::Index successor) { return changes(successor, state); });
  }
  return states;
}

bool keeps_to_its_frame(const Body& body) {
  if (!body.departures.empty() || !body.inner_jumps.empty()) return false;
  const std::vector<StackState> states = stack_flow(body);
  const std::vector<bool> reached = body.reached_from({0});
  for (Body::Index index = 0; index < body.code.size(); ++index) {
    if (!reached[index]) continue;
    const Flow flow = body.code[index].flow;
    const auto sp = states[index].sp;
    if (!sp || *sp > 0 || (flow == Flow::ret && *sp != 0)) return false;
    if (flow == Flow::system_call || flow == Flow::indirect_call) return false;
    if (exposes_return_address(states[index], body.effects(index))) return false;
  }
  return std::ranges::any_of(body.returns, [&](Body::Index index) { return reached[index]; });
}

bool leaves_return_address_alone(const Body& body) {
  constexpr std::uint8_t kRetWithOperandLength = 3;
  const std::vector<StackState> states = stack_flow(body);
  for (Body::Index index = 0; index < body.code.size(); ++index) {
    const Instruction& instruction = body.code[index];
    const bool pops = instruction.flow == Flow::ret && instruction.length >= kRetWithOperandLength;
    if (pops || states[index].sp > 0 || touches_return_address(states[index], body.effects(index)))
      return false;
  }
  return true;
}

bool follows_frame_chain(const Body& body) {
  const std::vector<StackState> states = stack_flow(body);
  bool own_bp = false;
  for (Body::Index index = 0; index < body.code.size(); ++index) {
    const Effects effects = body.effects(index);
    const bool saves = effects.operation == Effects::Operation::push && !effects.memory;
    if (!own_bp && !saves && (effects.reads & set_of(Register::rbp)) != 0) return true;
    own_bp |= (effects.writes & set_of(Register::rbp)) != 0;
    if (states[index].bp && effects.memory && effects.memory->read &&
        moved(states[index].of(effects.memory->base), effects.memory->displacement) ==
            states[index].bp) {
      return true;
    }
  }
  return false;
}

bool keeps_frame_pointer(const Body& body) {
  StackState stack{0, std::nullopt};
  for (Body::Index index = 0; index < 3 && index < body.code.size(); ++index) {
    stack = stack.after(body.code[index], body.effects(index));
  }
  return stack.bp == -8;
}

bool stores(const Effects& effects) {
  return effects.operation == Effects::Operation::push ||
         (effects.memory && effects.memory->written);
}

bool is_uneventful(const Effects& effects, bool bp_is_frame) {
  if (effects.irregular) return false;
  if (!effects.memory || !(effects.memory->read || effects.memory->written)) return true;
  const symbolizer::MemoryOperand& memory = *effects.memory;
  if (memory.index != Register::none) return false;
  return memory.base == Register::rsp || (memory.base == Register::rbp && bp_is_frame) ||
         (memory.base == Register::none && (memory.rip_relative || memory.thread_local_storage));
}

}  // namespace utrace::plan
