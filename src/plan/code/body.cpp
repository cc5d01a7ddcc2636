#include "plan/code/body.h"

#include <algorithm>

#include "plan/code/instruction_set.h"
#include "plan/code/stack_flow.h"

namespace utrace::plan {
namespace {
constexpr std::uint64_t kIndexedBytes = 16;  // more than the longest instruction
}  // namespace

void Body::index_code() {
  if (code.empty()) return;
  const auto block_of = [&](Index at) {
    return (raw(code[at].address) - raw(range.start)) / kIndexedBytes;
  };
  first_from.resize(block_of(code.size() - 1) + 1);
  for (Index at = code.size(); at-- > 0;) first_from[block_of(at)] = at;
}

std::optional<Body::Index> Body::index_of(VirtualAddress address) const {
  const std::uint64_t block = (raw(address) - raw(range.start)) / kIndexedBytes;
  if (block >= first_from.size()) return std::nullopt;
  Index index = first_from[block];
  while (index < code.size() && code[index].address < address) ++index;
  if (index < code.size() && code[index].address == address) return index;
  return std::nullopt;
}

symbolizer::Effects Body::effects(Index index) const {
  const VirtualAddress address = code[index].address;
  return instructions->effects(bytes.subspan(raw(address) - raw(range.start)), address);
}

std::span<const Body::Edge> Body::branches_to(Index index) const {
  return {std::ranges::lower_bound(branches, index, {}, &Edge::to),
          std::ranges::upper_bound(branches, index, {}, &Edge::to)};
}

bool Body::is_table_target(Index index) const {
  return std::ranges::binary_search(table_targets, index);
}

bool Body::falls_through(Index index) const {
  const Flow flow = code[index].flow;
  return flow != Flow::jump && flow != Flow::indirect_jump && flow != Flow::ret &&
         flow != Flow::halt;
}

namespace {

constexpr std::uint64_t kMaxBodySize = 16 << 20;

bool is_branch(const Instruction& instruction) {
  return instruction.flow == Flow::jump || instruction.flow == Flow::conditional_jump;
}

// glibc skips a lock prefix by jumping one byte into its instruction, which is never a site.
std::optional<Body::Index> branch_target(const Body& body, VirtualAddress target) {
  if (const auto index = body.index_of(target)) return index;
  const auto before = body.index_of(target + -1);
  return before && body.code[*before].locked ? before : std::nullopt;
}

// Hand-written code can run on into the next function. After a call, compilers just stop.
void add_fall_off(const CodeMap& file, Body& body) {
  Body::Index last = body.code.size() - 1;
  while (last > 0 && body.code[last].padding) --last;
  const Flow flow = body.code[last].flow;
  if (flow != Flow::next && flow != Flow::conditional_jump) return;
  VirtualAddress next = body.range.end();
  for (int skipped = 0; skipped < 16 && !file.code_around(next); ++skipped) {
    const auto padding = file.instructions->decode(file.bytes_at(next), next);
    if (!padding || !padding->padding || padding->flow != Flow::next) return;
    next = padding->end();
  }
  // Clang ends a function so where the rest is unreachable, which an exit there does not mind.
  body.departures.push_back({.from = last, .to = next, .falls_off = true});
}

bool has_unreached_code(const Body& body) {
  const std::vector<bool> reached = body.reached_from({0});
  for (Body::Index index = 0; index < body.code.size(); ++index) {
    const Instruction& instruction = body.code[index];
    if (!reached[index] && !instruction.padding && instruction.flow != Flow::halt) return true;
  }
  return false;
}

}  // namespace

OrSkip<void> link_branches(Body& body) {
  for (Body::Index index = 0; index < body.code.size(); ++index) {
    const Instruction& instruction = body.code[index];
    const bool inside = body.range.contains(instruction.target);
    if (is_branch(instruction) && inside) {
      const auto to = branch_target(body, instruction.target);
      if (!to) return tl::unexpected(SkipReason::branch_into_instruction);
      body.branches.push_back({*to, index});
    } else if (is_branch(instruction)) {
      body.departures.push_back({index, instruction.target});
    } else if (instruction.flow == Flow::ret) {
      body.returns.push_back(index);
    } else if (instruction.flow == Flow::call && inside && instruction.target != body.range.start) {
      return tl::unexpected(SkipReason::rewrites_return_address);  // as a retpoline does
    }
    body.has_calls |= instruction.flow == Flow::call || instruction.flow == Flow::indirect_call ||
                      instruction.flow == Flow::system_call;
  }
  std::ranges::sort(body.branches);
  return {};
}

bool classify_other_jumps(Body& body, std::span<const Body::Index> others) {
  if (others.empty()) return true;

  // A tail call gives its frame up first. With no frame to tell by, a jump is a tail call only if
  // nothing is left in the function for it to reach; calls explain such code as landing pads.
  const std::vector<StackState> stack = stack_flow(body);
  const bool unexplained_code = !body.has_calls && has_unreached_code(body);
  const bool framed = std::ranges::any_of(others, [&](auto at) { return stack[at].in_frame(); });
  if (unexplained_code && !framed) return false;
  for (const Body::Index index : others) {
    const auto before = index > 0 ? body.effects(index - 1) : symbolizer::Effects{};
    const bool after_epilogue = (before.writes & symbolizer::set_of(Register::rsp)) != 0;
    if (stack[index].in_frame() || (framed && !stack[index].sp && !after_epilogue)) {
      body.inner_jumps.push_back(index);
      body.opaque_targets = true;
    } else {
      body.departures.push_back({index, std::nullopt});
    }
  }
  std::ranges::sort(body.inner_jumps);
  return true;
}

void Body::successors(Index index, std::vector<Index>& out) const {
  const Instruction& instruction = code[index];
  if (falls_through(index) && index + 1 < code.size()) out.push_back(index + 1);
  if (is_branch(instruction) && range.contains(instruction.target)) {
    out.push_back(*branch_target(*this, instruction.target));
  } else if (instruction.flow == Flow::indirect_jump &&
             std::ranges::binary_search(inner_jumps, index)) {
    out.insert(out.end(), table_targets.begin(), table_targets.end());
  }
}

std::vector<bool> Body::reached_from(std::vector<Index> roots) const {
  std::vector<bool> reached(code.size());
  bool switched = false;  // all switches share their targets, so one is enough
  while (!roots.empty()) {
    const Index index = roots.back();
    roots.pop_back();
    if (reached[index]) continue;
    reached[index] = true;
    const bool switches =
        code[index].flow == Flow::indirect_jump && std::ranges::binary_search(inner_jumps, index);
    if (!switches || !std::exchange(switched, true)) successors(index, roots);
  }
  return reached;
}

OrSkip<Body> decode_flow(const CodeMap& file, CodeRange range) {
  if (range.size == 0) return tl::unexpected(SkipReason::no_size);
  if (range.size > kMaxBodySize) return tl::unexpected(SkipReason::too_large);
  if (file.is_self_inspecting(range)) return tl::unexpected(SkipReason::copies_itself);
  Body body{
      .instructions = file.instructions.get(), .range = range, .bytes = file.bytes_at(range.start)};
  if (body.bytes.size() < range.size) return tl::unexpected(SkipReason::undecodable);
  body.bytes = body.bytes.first(range.size);
  if (const auto read = file.instructions->read(file, body); !read)
    return tl::unexpected(read.error());
  add_fall_off(file, body);
  return body;
}

OrSkip<Body> decode_body(const CodeMap& file, CodeRange range) {
  OrSkip<Body> body = decode_flow(file, range);
  if (!body || body->departures.empty()) return body;
  const std::vector<StackState> stack = stack_flow(*body);
  for (Body::Departure& departure : body->departures)
    departure.in_frame = stack[departure.from].in_frame();
  return body;
}

}  // namespace utrace::plan
