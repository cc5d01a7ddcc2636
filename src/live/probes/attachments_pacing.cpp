// How Attachments changes the states of functions and hooks, as the budget asks.

#include <algorithm>

#include "live/probes/attachments.h"

namespace utrace::live {
namespace {

// Attaching this many again takes 2 to 7 ms, for which some of the sites that must go would stay.
constexpr std::size_t kMostSitesToKeepExact = 768;

}  // namespace

void Attachments::change_state(std::span<const FunctionId> ids, FunctionState state) {
  std::vector<FunctionId> changed;
  for (const FunctionId id : ids) {
    const auto found = table_.functions().find(id);
    if (found == table_.functions().end()) continue;
    const FunctionState before = std::exchange(found->second->state, state);
    steady_is_stale_ |= is_steady(before) != is_steady(state);
    counts_are_stale_ |= found->second->module->plans.empty();
    --counts_[before];
    ++counts_[state];
    changed.push_back(id);
  }
  if (state == FunctionState::on || state == FunctionState::in_burst) return;
  tell_off(changed, state == FunctionState::off ? CoverageState::removed : CoverageState::paused);
}

void Attachments::set_state(std::span<const FunctionId> ids, FunctionState state) {
  if (ids.empty()) return;
  change_state(ids, state);
  apply_everywhere({.closes_early = true});
}

void Attachments::change_all(std::vector<FunctionId> ids, FunctionState from, FunctionState to) {
  std::erase_if(ids, [&](FunctionId id) {
    const auto found = table_.functions().find(id);
    return found == table_.functions().end() || found->second->state != from;
  });
  set_state(ids, to);
}

// The functions that are on, and have sites in the same links as these; none if those are few.
std::vector<FunctionId> Attachments::neighbours_of(const std::vector<SiteId>& sites) const {
  std::vector<bool> going(table_.sites().size());
  for (const SiteId id : sites) going[id] = true;
  std::vector<bool> beside(going.size());
  std::size_t count = 0;
  for (const auto& [pid, scope] : scopes_) {
    for (const Link& link : scope.links) {
      if (std::ranges::none_of(link.sites, [&](SiteId id) { return going[id]; })) continue;
      for (const SiteId id : link.sites) {
        beside[id] = true;
        count += going[id] ? 0 : 1;
      }
    }
  }
  std::vector<FunctionId> neighbours;
  // Where others wait already, the target has had such a delay, and is likely to get more.
  const std::size_t most = count_of(FunctionState::waiting) > 0 ? 0 : kMostSitesToKeepExact;
  if (begun_ && count <= std::max(most, linker_.link_size())) return neighbours;
  for (const Module& module : table_.modules()) {
    for (const InstalledPlan& plan : module.plans) {
      for (const InstalledFunction& installed : plan.functions) {
        if (installed.function->state == FunctionState::on &&
            std::ranges::any_of(installed.sites, [&](SiteId id) { return beside[id]; }))
          neighbours.push_back(installed.function->id);
      }
    }
  }
  return neighbours;
}

void Attachments::shed(std::span<const FunctionId> ids, FunctionState state) {
  if (ids.empty()) return;
  change_state(ids, state);
  find_steady_sites();
  std::unordered_map<FunctionId, std::vector<SiteId>> sites_of;
  for (const FunctionId id : ids) sites_of[id];
  for (const Module& module : table_.modules()) {
    for (const InstalledPlan& plan : module.plans) {
      for (const InstalledFunction& installed : plan.functions) {
        const auto found = sites_of.find(installed.function->id);
        if (found == sites_of.end()) continue;
        std::ranges::copy_if(installed.sites, std::back_inserter(found->second),
                             [&](SiteId id) { return !steady_[id]; });
      }
    }
  }
  std::vector<SiteId> urgent;
  for (const FunctionId id : ids) std::ranges::copy(sites_of[id], std::back_inserter(urgent));
  if (settings_.paced) change_state(neighbours_of(urgent), FunctionState::waiting);
  apply_everywhere({.urgent = urgent, .closes_early = true});
}

bool Attachments::begin_trial(const InstalledPlan& plan, std::span<const SiteId> sites,
                              std::size_t most) {
  for (auto& [pid, scope] : scopes_) {
    if (scope.failed || suspended_ || std::ranges::count(scope.installed, &plan) == 0 ||
        !has_links_for(scope, plan))
      continue;
    std::vector<bool> linked(table_.sites().size());
    for (const Link& link : scope.links) {
      for (const SiteId id : link.sites) linked[id] = true;
    }
    std::vector<SiteId> lacking;
    for (const SiteId id : sites) {
      if (!linked[id] && !table_.sites()[id].refused && lacking.size() < most)
        lacking.push_back(id);
      linked[id] = true;
    }
    // Attaching the functions themselves will meet the failure again, and deal with it.
    if (!linker_.attach(scope.owner, std::move(lacking), link_size(), scope.trial))
      scope.trial.clear();
    for (const Link& link : scope.trial)
      on_trial_.insert(on_trial_.end(), link.sites.begin(), link.sites.end());
  }
  for (const SiteId id : on_trial_) steady_[id] = false;
  return is_on_trial();
}

// Sites that go stay unsteady until the next change, as they take a moment to come out.
void Attachments::end_trial(bool keep) {
  if (!is_on_trial()) return;
  for (auto& [pid, scope] : scopes_) {
    if (keep) std::ranges::move(std::exchange(scope.trial, {}), std::back_inserter(scope.links));
    linker_.close(scope.trial, scope.trial.size());
  }
  for (const SiteId id : std::exchange(on_trial_, {})) steady_[id] = keep;
  steady_is_stale_ |= !keep;
}

Result<> Attachments::attach_waiting(const InstalledPlan& plan,
                                     std::span<const InstalledFunction* const> functions,
                                     std::size_t most_sites) {
  std::vector<FunctionId> ids;
  std::vector<SiteId> sites;
  for (const InstalledFunction* installed : functions) {
    ids.push_back(installed->function->id);
    sites.insert(sites.end(), installed->sites.begin(), installed->sites.end());
  }
  // Until the trace begins no one relies on them, so the checks of `apply`, which take as long as
  // the plan is large, can wait for the last of hundreds of turns.
  const bool skips_apply =
      !begun_ && plan.module->plans.size() == 1 && count_of(FunctionState::waiting) > ids.size();
  const bool is_partial = sites.size() > most_sites;
  const bool went_in = (is_partial || skips_apply) && begin_trial(plan, sites, most_sites);
  end_trial(true);
  if (went_in && is_partial) return {};
  change_state(ids, FunctionState::on);
  skipped_apply_ |= went_in;
  if (went_in) return {};
  touch_all();
  return apply();
}

void Attachments::merge_small_links() {
  if (settings_.sizing != Linker::Sizing::single) apply_everywhere({.merges = true});
}

void Attachments::drop_stack_moves() {
  stack_moves_ = false;
  steady_is_stale_ = true;
  if (begun_) mailbox_.post(trace::Gap{.scope = trace::Gap::Scope::movable_stacks});
  apply_everywhere({.closes_early = true});
}

void Attachments::set_hook(plan::Hook hook, bool wanted) {
  const bool changes =
      wanted ? unwanted_hooks_.erase(hook) > 0 : unwanted_hooks_.insert(hook).second;
  steady_is_stale_ |= changes;
  if (changes) apply_everywhere();
}

}  // namespace utrace::live
