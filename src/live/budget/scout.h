#pragma once

#include <functional>

#include "live/probes/probe_table.h"

namespace utrace::live {

// Chooses which of the waiting functions go in next. On a target that cannot afford them all, it
// first has only their entries attached for a moment, a trial, so that a hot function is found
// without putting all its sites in and taking them out again. Pure logic.
class Scout {
 public:
  Scout(const ProbeTable& table, double limit) : table_(table), limit_(limit) {}

  // Either functions to attach, or sites to try. With neither, only the two last lists are left.
  struct Turn {
    const InstalledPlan* plan = nullptr;
    std::vector<const InstalledFunction*> cleared;
    bool is_cold = false;  // none of those was seen to run
    std::vector<SiteId> trial;
    std::vector<FunctionId> hot;
    std::vector<FunctionId> with_hot_tail_callees;
  };
  // Functions that were seen to run are *warm*. They go in a few at a time and apart from the
  // others, as some will be paused, and that takes out all that share their link.
  struct Rules {
    std::size_t most_sites = 0;
    std::size_t most_warm_sites = 0;
    std::size_t most_trial_sites = 0;  // 0 for no trials
    std::function<bool(SiteId)> was_hit;
  };
  Turn next(const Rules& rules) const;

  struct Outcome {
    std::function<std::uint64_t(SiteId)> cost_ns;
    std::uint64_t time_ns = 0;  // the target's
  };
  // False if none of the sites was hot, so that they may stay attached.
  bool judge(std::span<const SiteId> trial, const Outcome& outcome);
  // The load changes, and so do the ids of sites.
  void forget() { heat_.clear(); }

 private:
  enum class Heat : std::uint8_t { unknown, hit_once, cold, hot };
  struct SiteRange {
    std::size_t above, most;
  };
  std::vector<const InstalledFunction*> fill(Turn& turn, const Rules& rules, SiteRange sizes) const;
  Heat heat_of(SiteId site) const { return site < heat_.size() ? heat_[site] : Heat::unknown; }

  const ProbeTable& table_;
  double limit_;
  std::vector<Heat> heat_;
};

}  // namespace utrace::live
