#include "plan/arm64/unsafe_places.h"

#include <algorithm>
#include <vector>

namespace utrace::plan {
namespace {

using Neighbours = std::vector<std::vector<Body::Index>>;

// What can be reached from `pending`, those included, without passing where `stops` holds.
template <class Stops>
std::vector<bool> flood(const Neighbours& neighbours, std::vector<Body::Index> pending,
                        Stops stops) {
  std::vector<bool> reached(neighbours.size());
  while (!pending.empty()) {
    const Body::Index at = pending.back();
    pending.pop_back();
    if (reached[at]) continue;
    reached[at] = true;
    if (!stops(at)) pending.insert(pending.end(), neighbours[at].begin(), neighbours[at].end());
  }
  return reached;
}

}  // namespace

void exclude_exclusive_sequences(std::span<const symbolizer::arm64::Operation> operations,
                                 Body& body) {
  using enum symbolizer::arm64::Operation::Exclusive;
  const auto is_exclusive = [&](Body::Index at) { return operations[at].exclusive != no; };
  if (std::ranges::all_of(operations, [](const auto& one) { return one.exclusive == no; })) return;
  Neighbours next(body.code.size());
  Neighbours previous(body.code.size());
  for (Body::Index at = 0; at < body.code.size(); ++at) {
    if (body.code[at].flow != Flow::indirect_jump) body.successors(at, next[at]);
  }
  for (const Body::Edge& edge : body.cases) next[edge.from].push_back(edge.to);
  for (Body::Index at = 0; at < body.code.size(); ++at) {
    for (const Body::Index to : next[at]) previous[to].push_back(at);
  }
  std::vector<Body::Index> after_loads;
  std::vector<Body::Index> before_stores;
  for (Body::Index at = 0; at < body.code.size(); ++at) {
    if (operations[at].exclusive == load)
      after_loads.insert(after_loads.end(), next[at].begin(), next[at].end());
    if (operations[at].exclusive == store)
      before_stores.insert(before_stores.end(), previous[at].begin(), previous[at].end());
  }
  const std::vector<bool> loaded = flood(next, after_loads, is_exclusive);
  const std::vector<bool> will_store = flood(previous, before_stores, is_exclusive);
  // A way that gives up without storing is safe. But where the body has only one half of the
  // sequence, the other may be in its caller.
  const bool is_half = after_loads.empty() || before_stores.empty() || body.opaque_targets;
  for (Body::Index at = 0; at < body.code.size(); ++at) {
    if (is_half ? loaded[at] || will_store[at] : loaded[at] && will_store[at])
      body.code[at].probing = Probing::unsafe;
  }
}

void exclude_go_restarts(std::span<const symbolizer::arm64::Operation> operations, Body& body) {
  constexpr unsigned kAssemblersRegister = 27;
  for (Body::Index at = 0; at < body.code.size(); ++at) {
    if (operations[at].instruction.flow == Flow::next &&
        operations[at].changes(kAssemblersRegister))
      body.code[at].probing = Probing::unsafe;
  }
}

void exclude_bare_returns(const CodeMap& file, Body& body) {
  // Other code is held to this rule only from its start.
  const auto enters_other_code = [&](const Instruction& branch) {
    const auto other = branch.flow == Flow::call || body.range.contains(branch.target)
                           ? std::nullopt
                           : file.code_around(branch.target);
    return other && other->start != branch.target;
  };
  std::vector<Body::Index> pending = body.table_targets;
  pending.push_back(0);
  std::vector<bool> seen(body.code.size());
  while (!pending.empty()) {
    const Body::Index at = pending.back();
    pending.pop_back();
    Instruction& instruction = body.code[at];
    const bool is_simulated =
        instruction.probing == Probing::emulated || instruction.probing == Probing::long_nop;
    if (seen[at] || !is_simulated) continue;
    seen[at] = true;
    if (instruction.flow == Flow::ret || enters_other_code(instruction))
      instruction.probing = Probing::unsafe;
    // A call ends the way, and a switch's cases are pending already.
    if (instruction.flow == Flow::next || instruction.flow == Flow::jump ||
        instruction.flow == Flow::conditional_jump)
      body.successors(at, pending);
  }
}

}  // namespace utrace::plan
