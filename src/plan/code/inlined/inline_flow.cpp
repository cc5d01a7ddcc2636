#include "plan/code/inlined/inline_flow.h"

#include <algorithm>
#include <utility>

#include "plan/code/instruction_set.h"

namespace utrace::plan {
namespace {

class FlowBuilder {
 public:
  using Index = HostFlow::Index;
  using Kind = HostFlow::Kind;

  FlowBuilder(const CodeMap& file, const symbolizer::InlineHost& host, HostFlow& flow)
      : file_(file), host_(host), flow_(flow), nodes_(flow.nodes) {}

  void build(const CalleeOf& callee_of) {
    for (const Body& body : flow_.parts) {
      for (const Instruction& instruction : body.code) nodes_.push_back({instruction});
    }
    switch_targets_ = file_.instructions->switch_targets(file_, flow_);
    for (const Body& body : flow_.parts) {
      const Index first = flow_.first_from(body.range.start);
      for (Index at = 0; at < body.code.size(); ++at) link(body, at, first + at, callee_of);
    }
    add_debug_data();
    number();
    if (!file_.instructions->traits().has_exact_unwind_tables) follow_stack();
  }

 private:
  void link(const Body& body, Body::Index at, Index index, const CalleeOf& callee_of) {
    HostFlow::Node& node = nodes_[index];
    const Instruction& instruction = node.instruction;
    switch (instruction.flow) {
      case Flow::next: break;
      case Flow::ret: node.kind = Kind::host_exit; break;
      case Flow::halt: node.kind = Kind::dead_end; break;
      case Flow::system_call: node.kind = Kind::call; break;
      case Flow::call:
      case Flow::indirect_call: {
        const Callee callee = callee_of(instruction);
        const bool stops = at + 1 == body.code.size() || body.code[at + 1].flow == Flow::halt;
        node.kind = stops || callee == Callee::never_returns ? Kind::dead_end : Kind::call;
        node.catches = callee == Callee::catches;
        break;
      }
      case Flow::jump:
      case Flow::conditional_jump: {
        const auto target = flow_.index_of(instruction.target);
        if (target) node.next.push_back(*target);
        node.departs = !target;
        node.kind = !target                          ? Kind::call
                    : instruction.flow == Flow::jump ? Kind::jump
                                                     : Kind::branch;
        // As glibc's jump over a lock prefix does.
        flow_.opaque |= !target && body.range.contains(instruction.target);
        break;
      }
      case Flow::indirect_jump:
        if (instruction.target == VirtualAddress{}) node.next = switch_targets_(index);
        node.departs = node.next.empty() && !std::ranges::binary_search(body.inner_jumps, at);
        node.kind = node.departs ? Kind::call : Kind::branch;
        flow_.opaque |= node.next.empty() && !node.departs;
        break;
    }
    if (body.falls_through(at) && node.kind != Kind::dead_end && at + 1 < body.code.size()) {
      node.next.push_back(index + 1);
    }
    std::ranges::sort(node.next);
    node.next.erase(std::unique(node.next.begin(), node.next.end()), node.next.end());
  }

  template <class Visit>
  void for_each_in(CodeRange code, Visit visit) {
    for (Index at = flow_.first_from(code.start);
         at < nodes_.size() && code.contains(nodes_[at].instruction.address); ++at) {
      visit(nodes_[at]);
    }
  }

  void add_debug_data() {
    for (std::uint32_t scope = 1; scope < host_.scopes.size(); ++scope) {
      for (const CodeRange& code : host_.scopes[scope].ranges) {
        for_each_in(code, [&](HostFlow::Node& node) { node.scope = scope; });
      }
    }
    auto row = host_.rows.begin();
    symbolizer::SourcePoint source;
    for (HostFlow::Node& node : nodes_) {
      while (row != host_.rows.end() && row->address <= node.instruction.address) {
        source = row++->point;
      }
      node.source = source;
    }
    for (const auto& [calls, pad] : host_.pads) {
      for_each_in(calls, [&, target = flow_.index_of(pad)](HostFlow::Node& node) {
        const Flow flow = node.instruction.flow;
        if (flow == Flow::call || flow == Flow::indirect_call) node.pad = target;
      });
    }
  }

  // Appends what can run from `root` and is not yet seen, each after all that it leads to.
  void walk(Index root, std::vector<bool>& seen, std::vector<Index>& finished) {
    nodes_[root].is_root = true;
    if (seen[root]) return;
    seen[root] = true;
    std::vector<std::pair<Index, std::size_t>> path{{root, 0}};
    while (!path.empty()) {
      const auto [index, taken] = path.back();
      if (taken == nodes_[index].next.size()) {
        finished.push_back(index);
        path.pop_back();
        continue;
      }
      ++path.back().second;
      const Index next = nodes_[index].next[taken];
      nodes_[next].previous.push_back(index);
      if (!seen[next]) path.emplace_back(next, 0);
      seen[next] = true;
    }
  }

  void number() {
    std::vector<bool> seen(nodes_.size());
    std::vector<Index> finished;
    walk(flow_.first_from(host_.scopes.front().ranges.front().start), seen, finished);
    const std::size_t ordinary = finished.size();
    // NOLINTNEXTLINE(modernize-loop-convert): a walk adds to it
    for (std::size_t at = 0; at < finished.size(); ++at) {
      if (const auto pad = nodes_[finished[at]].pad) walk(*pad, seen, finished);
    }
    for (std::size_t at = 0; at < finished.size(); ++at) {
      nodes_[finished[at]].order = finished.size() - at;
      nodes_[finished[at]].exceptional = at >= ordinary;
    }
  }

  void follow_stack() {
    std::vector<StackState>& states = flow_.stack;
    states.resize(nodes_.size());
    std::vector<bool> seen(nodes_.size());
    std::vector<Index> pending;
    const auto reach = [&](Index index, StackState state) {
      if (seen[index]) state = state.shared_with(states[index]);
      if (seen[index] && state == states[index]) return;
      seen[index] = true;
      states[index] = state;
      pending.push_back(index);
    };
    reach(flow_.first_from(host_.scopes.front().ranges.front().start), {0, std::nullopt});
    while (!pending.empty()) {
      const Index at = pending.back();
      pending.pop_back();
      const StackState after = states[at].after(nodes_[at].instruction, flow_.effects(at));
      for (const Index next : nodes_[at].next) reach(next, after);
      if (nodes_[at].pad) reach(*nodes_[at].pad, after);
    }
  }

  const CodeMap& file_;
  const symbolizer::InlineHost& host_;
  HostFlow& flow_;
  std::vector<HostFlow::Node>& nodes_;
  InstructionSet::SwitchTargets switch_targets_;
};

}  // namespace

HostFlow::Index HostFlow::first_from(VirtualAddress address) const {
  const auto address_of = [](const Node& node) { return node.instruction.address; };
  return std::ranges::lower_bound(nodes, address, {}, address_of) - nodes.begin();
}

std::optional<HostFlow::Index> HostFlow::index_of(VirtualAddress address) const {
  const Index index = first_from(address);
  if (index == nodes.size() || nodes[index].instruction.address != address) return std::nullopt;
  return index;
}

namespace {

const Body& part_around(const HostFlow& flow, VirtualAddress address) {
  return *std::ranges::find_if(flow.parts,
                               [&](const Body& part) { return part.range.contains(address); });
}

}  // namespace

symbolizer::Effects HostFlow::likely_effects(Index index) const {
  const VirtualAddress address = nodes[index].instruction.address;
  const Body& body = part_around(*this, address);
  return body.instructions->likely_effects(body.bytes.subspan(raw(address) - raw(body.range.start)),
                                           address);
}

symbolizer::Effects HostFlow::effects(Index index) const {
  const VirtualAddress address = nodes[index].instruction.address;
  const Body& body = part_around(*this, address);
  return body.effects(*body.index_of(address));
}

std::optional<symbolizer::FrameRule> HostFlow::frame_at(
    VirtualAddress address, std::optional<symbolizer::FrameRule> by_tables) const {
  const auto index = stack.empty() ? std::nullopt : index_of(address);
  if (!index) return by_tables;
  for (const Register base :
       {by_tables ? by_tables->base : Register::rsp, Register::rsp, Register::rbp}) {
    const auto offset = stack[*index].of(base);
    if (offset && std::in_range<std::int32_t>(-*offset))
      return symbolizer::FrameRule{base, static_cast<std::int32_t>(-*offset)};
  }
  return by_tables;
}

bool HostFlow::is_loop_head(Index index) const {
  return std::ranges::any_of(nodes[index].previous,
                             [&](Index from) { return goes_back(from, index); });
}

bool HostFlow::does_work(Index index) const {
  using enum symbolizer::Effects::Operation;
  if (nodes[index].kind != Kind::plain || nodes[index].instruction.padding) return false;
  const symbolizer::Effects does = effects(index);
  if (does.destination == Register::rsp || does.operation == push || does.operation == pop) {
    return false;
  }
  if (does.operation == other || does.operation == add) return true;
  if (!does.memory) return false;
  const symbolizer::MemoryOperand& memory = *does.memory;
  if (does.operation == address) return memory.index != Register::none;
  return memory.rip_relative ? memory.written : memory.base != Register::rsp;
}

OrSkip<HostFlow> host_flow(const CodeMap& file, const symbolizer::InlineHost& host,
                           const CalleeOf& callee_of) {
  if (host.scopes.empty()) return tl::unexpected(SkipReason::no_size);
  std::vector<CodeRange> ranges = host.scopes.front().ranges;
  std::ranges::sort(ranges, {}, &CodeRange::start);
  HostFlow flow;
  for (const CodeRange& range : ranges) {
    // Only a symbol or an FDE vouches that an instruction starts there.
    const auto code = file.code_around(range.start);
    if (!code || code->start != range.start ||
        (!flow.parts.empty() && code->start < flow.parts.back().range.end())) {
      return tl::unexpected(SkipReason::unknown_part);
    }
    auto body = decode_body(file, *code);
    if (!body) return tl::unexpected(body.error());
    flow.parts.push_back(std::move(*body));
  }
  if (flow.parts.empty()) return tl::unexpected(SkipReason::no_size);
  FlowBuilder(file, host, flow).build(callee_of);
  return flow;
}

}  // namespace utrace::plan
