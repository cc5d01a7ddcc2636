#include "plan/code/inlined/inline_polls.h"

#include <algorithm>

namespace utrace::plan {
namespace {

class PollSiteFinder {
 public:
  using Index = HostFlow::Index;
  using Edge = CopyRegion::Edge;

  PollSiteFinder(const HostFlow& flow, const CopyRegion& copy, std::uint32_t line,
                 const PlanOptions& options)
      : flow_(flow), copy_(copy), line_(line), options_(options) {}

  std::optional<PollSites> find() {
    PollSites found;
    std::set<Index> branches;
    std::set<CopyStep> entries;
    for (const Index head : copy_.heads(flow_)) {
      const Index branch = run_from(flow_, head);
      const std::optional<Index> load = state_load(branch);
      if (!load) continue;
      const symbolizer::MemoryOperand state = *flow_.effects(*load).memory;
      const auto entry = entry_near(*load, branch, state.base);
      const bool differs = found.base != state.base || found.displacement != state.displacement;
      if (!entry || (!branches.empty() && differs)) return std::nullopt;
      found.base = state.base;
      found.displacement = state.displacement;
      branches.insert(branch);
      entries.insert(*entry);
    }
    const CopyRegion poll = region_from(branches, found);
    const auto is_in_poll = [&](Index at) { return poll.has(at); };
    if (branches.empty() || !std::ranges::all_of(copy_.anchors, is_in_poll) ||
        is_bypassed(branches))
      return std::nullopt;
    auto sites = copy_sites(flow_, poll, false, options_);
    if (!sites) return std::nullopt;
    std::erase_if(sites->steps, [](auto& step) { return step.kind == CopyStep::Kind::enter; });
    found.sites.steps = std::move(sites->steps);
    found.sites.steps.merge(entries);
    return found;
  }

 private:
  std::optional<Index> only_previous(Index at) const {
    if (flow_[at].previous.size() != 1 || flow_[at].is_root) return std::nullopt;
    return flow_[at].previous.front();
  }

  // Follows what the branch depends on back to the load of one byte.
  std::optional<Index> state_load(Index branch) const {
    const HostFlow::Node& node = flow_[branch];
    if (node.kind != HostFlow::Kind::branch || node.scope != copy_.scope ||
        node.source.line != line_)
      return std::nullopt;
    const bool is_switch = node.instruction.flow != Flow::conditional_jump;
    symbolizer::RegisterSet needed = flow_.likely_effects(branch).reads;
    bool needs_flags = !is_switch && needed == 0;
    for (auto at = only_previous(branch); at && !flow_[*at].is_fixed(); at = only_previous(*at)) {
      const symbolizer::Effects effects = flow_.likely_effects(*at);
      if ((effects.writes & needed) == 0 && !(needs_flags && effects.writes_flags)) continue;
      const auto& memory = effects.memory;
      // On arm64 the entries of a switch's table are bytes too.
      if (memory && memory->read && memory->size == 1 &&
          !(is_switch && memory->index != Register::none)) {
        const bool is_field = memory->base != Register::none && memory->index == Register::none &&
                              !memory->thread_local_storage;
        return is_field ? at : std::nullopt;
      }
      needs_flags &= !effects.writes_flags;
      needed = (needed & ~effects.overwrites) | effects.reads;
    }
    return std::nullopt;
  }

  // An instruction that runs once for each load, while `base` and the state are as they are there.
  std::optional<CopyStep> entry_near(Index load, Index branch, Register base) const {
    const auto disturbs = [&](Index at) {
      const symbolizer::Effects effects = flow_.effects(at);
      return (effects.writes & symbolizer::set_of(base)) != 0 ||
             (effects.memory && effects.memory->written &&
              (effects.memory->base != Register::rsp || base == Register::rsp));
    };
    const auto is_cheap = [&](Index at) { return options_.is_emulated(flow_[at].instruction); };
    if (run_from(flow_, load, disturbs) == branch && is_cheap(branch)) return CopyStep{branch};
    Index at = load;
    for (auto from = only_previous(at); from; at = *from, from = only_previous(at)) {
      const Instruction& way = flow_[*from].instruction;
      if (way.flow == Flow::conditional_jump && is_cheap(*from) && !copy_.has(*from)) {
        const bool taken = flow_[at].instruction.address == way.target;
        return CopyStep{*from, CopyStep::Kind::enter, way.condition ^ (taken ? 0 : 1)};
      }
      if (flow_[*from].is_fixed() || disturbs(*from)) break;
      if (is_cheap(*from)) return CopyStep{*from};
    }
    if (!options_.can_probe(flow_[load].instruction)) return std::nullopt;
    return CopyStep{load};
  }

  // The state may be stored together with the flags beside it.
  bool may_store_state(Index at, const PollSites& state) const {
    const auto memory = flow_.effects(at).memory;
    if (!memory || !memory->written || memory->size > 4) return false;
    return memory->base != Register::rsp ||
           (state.base == Register::rsp && memory->displacement <= state.displacement &&
            state.displacement < memory->displacement + memory->size);
  }

  // All that lies between the branches and the copy's last calls, branches and stores.
  CopyRegion region_from(const std::set<Index>& branches, const PollSites& state) const {
    std::set<Index> ends = copy_.anchors;
    for (const Index at : copy_.own) {
      if (may_store_state(at, state)) ends.insert(at);
    }
    const auto goes_on = [&](Edge edge) { return !branches.contains(edge.to); };
    const std::set<Index> ahead = search(flow_, branches, Direction::forward, goes_on);
    std::erase_if(ends, [&](Index at) { return !ahead.contains(at); });
    // A store just ahead of a branch would draw the host's whole loop in.
    std::erase_if(ends, [&](Index at) {
      return !branches.contains(at) && branches.contains(run_from(flow_, at));
    });
    CopyRegion poll = copy_;
    poll.restarts.clear();
    poll.nodes = search(flow_, ends, Direction::backward,
                        [&](Edge edge) { return ahead.contains(edge.from) && goes_on(edge); });
    return poll;
  }

  // Where the future has just been made, the compiler knows its state and can skip the branch.
  bool is_bypassed(const std::set<Index>& branches) const {
    std::set<Index> roots;
    for (Index at = 0; at < flow_.nodes.size(); ++at) {
      if (flow_[at].is_root && !flow_[at].exceptional) roots.insert(at);
    }
    const std::set<Index> outside = search(flow_, roots, Direction::forward,
                                           [&](Edge edge) { return !branches.contains(edge.to); });
    return std::ranges::any_of(copy_.anchors, [&](Index at) { return outside.contains(at); });
  }

  const HostFlow& flow_;
  const CopyRegion& copy_;
  const std::uint32_t line_;
  const PlanOptions& options_;
};

}  // namespace

std::optional<PollSites> poll_sites(const HostFlow& flow, const CopyRegion& region,
                                    std::uint32_t line, const PlanOptions& options) {
  return PollSiteFinder(flow, region, line, options).find();
}

}  // namespace utrace::plan
