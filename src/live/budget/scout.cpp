#include "live/budget/scout.h"

#include <algorithm>

namespace utrace::live {
namespace {

// Of the limit. With its exits, such a function would take about a tenth of what all may take.
constexpr double kHotPart = 0.005;
// With more of the time spent in traps, the target has hardly got to its other functions.
constexpr double kCrowdedOutShare = 0.75;

// Functions that go in together. The first may have any number of sites.
struct Batch {
  std::size_t most_sites = 0;
  std::size_t sites = 0;
  std::vector<const InstalledFunction*> functions;

  bool add(const InstalledFunction& function) {
    if (sites > 0 && sites + function.sites.size() > most_sites) return false;
    functions.push_back(&function);
    sites += function.sites.size();
    return true;
  }
};

}  // namespace

// Those with few sites come first. In python3, 4% of the functions have over half of the sites, and
// they are helpers that are inlined all over. Of one size, the cold come once all have had a trial,
// so that a start which runs out of time lacks only what does not run.
Scout::Turn Scout::next(const Rules& rules) const {
  Turn turn;
  for (const SiteRange sizes : {SiteRange{0, 32}, {32, ~std::size_t{0}}}) {
    Turn cold;
    for (const Module& module : table_.modules()) {
      for (const InstalledPlan& plan : module.plans) {
        turn.plan = &plan;
        std::vector<const InstalledFunction*> found = fill(turn, rules, sizes);
        if (!turn.trial.empty() || !turn.cleared.empty()) return turn;
        if (cold.cleared.empty()) cold = {&plan, std::move(found), true};
      }
    }
    if (cold.cleared.empty()) continue;
    cold.hot = std::move(turn.hot);
    return cold;
  }
  return turn;
}

// Takes the sites to try or the warm functions, whichever list is full first. Gives the first of
// the cold ones.
std::vector<const InstalledFunction*> Scout::fill(Turn& turn, const Rules& rules,
                                                  SiteRange sizes) const {
  const auto is_hot = [&](SiteId site) { return heat_of(site) == Heat::hot; };
  // Adds to the trial those that are not.
  const auto are_known = [&](const std::vector<SiteId>& sites) {
    bool known = true;
    for (const SiteId site : sites) {
      if (heat_of(site) >= Heat::cold) continue;
      known = false;
      if (turn.trial.size() == rules.most_trial_sites) break;
      if (std::ranges::count(turn.trial, site) == 0) turn.trial.push_back(site);
    }
    return known;
  };
  Batch cold{rules.most_sites};
  Batch warm{rules.most_warm_sites};
  for (const InstalledFunction& installed : turn.plan->functions) {
    const TracedFunction& function = *installed.function;
    const std::size_t size =
        function.named_exactly ? 1 : std::max<std::size_t>(installed.sites.size(), 1);
    if (size <= sizes.above || size > sizes.most || function.state != FunctionState::waiting)
      continue;
    const bool is_tried = rules.most_trial_sites > 0 && !function.named_exactly;
    if (is_tried && std::ranges::any_of(installed.entries, is_hot)) {
      turn.hot.push_back(function.id);
    } else if (is_tried &&
               !(are_known(installed.entries) && are_known(installed.in_tail_callees))) {
      if (turn.trial.size() == rules.most_trial_sites) break;
    } else if (is_tried && std::ranges::any_of(installed.in_tail_callees, is_hot)) {
      turn.with_hot_tail_callees.push_back(function.id);
    } else if (std::ranges::any_of(installed.sites, rules.was_hit)) {
      if (warm.add(installed)) continue;
      turn.trial.clear();
      break;
    } else if (!cold.add(installed) && !is_tried) {
      break;
    }
  }
  if (turn.trial.empty()) turn.cleared = std::move(warm.functions);
  return std::move(cold.functions);
}

bool Scout::judge(std::span<const SiteId> trial, const Outcome& outcome) {
  heat_.resize(table_.sites().size());
  double all_cost_ns = 0;
  for (const SiteId site : trial) all_cost_ns += outcome.cost_ns(site);
  const double hot_ns = std::max(outcome.time_ns - all_cost_ns, 0.0) * limit_ * kHotPart;
  // One hit can be that of a rare call, which must not be sampled for it.
  bool found = false;
  for (const SiteId site : trial) {
    const std::uint64_t cost_ns = outcome.cost_ns(site);
    const bool is_repeated =
        cost_ns > table_.sites()[site].cost_ns || heat_[site] == Heat::hit_once;
    if (cost_ns > hot_ns) heat_[site] = is_repeated ? Heat::hot : Heat::hit_once;
    found |= heat_[site] == Heat::hot;
  }
  const bool is_crowded_out = all_cost_ns > kCrowdedOutShare * outcome.time_ns;
  for (const SiteId site : trial) {
    const bool tries_again = found && (is_crowded_out || outcome.cost_ns(site) > hot_ns);
    if (heat_[site] != Heat::hot && !tries_again) heat_[site] = Heat::cold;
  }
  return found;
}

}  // namespace utrace::live
