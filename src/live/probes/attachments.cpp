#include "live/probes/attachments.h"

#include <algorithm>

#include "base/atomically.h"

namespace utrace::live {
namespace {

constexpr std::size_t kSitesReadBack = 32;
constexpr std::size_t kMostSitesReadInFull = 1024;

// The functions whose open calls the new plan's sites might not end.
void add_replanned(const InstalledPlan& before, const InstalledPlan& after,
                   std::set<FunctionId>& replanned) {
  std::unordered_map<FunctionId, const std::vector<SiteId>*> sites;
  for (const InstalledFunction& installed : after.functions)
    sites[installed.function->id] = &installed.sites;
  for (const InstalledFunction& installed : before.functions) {
    const auto found = sites.find(installed.function->id);
    if (found == sites.end() || *found->second != installed.sites)
      replanned.insert(installed.function->id);
  }
}

}  // namespace

Attachments::Attachments(ProbeKernel& kernel, decode::Mailbox& mailbox, Notes& notes,
                         const Settings& settings)
    : kernel_(kernel),
      mailbox_(mailbox),
      notes_(notes),
      settings_(settings),
      table_(kernel, mailbox, settings.table),
      linker_(kernel, table_, settings.sizing) {}

void Attachments::count_states() {
  counts_.clear();
  for (const auto& [id, function] : table_.functions()) {
    if (function->state == FunctionState::off || !function->module->plans.empty())
      ++counts_[function->state];
  }
}

std::unordered_map<FunctionId, std::size_t> Attachments::site_counts(FunctionState state) const {
  std::unordered_map<FunctionId, std::size_t> counts;
  for (const Module& module : table_.modules()) {
    for (const InstalledPlan& plan : module.plans) {
      const std::size_t links = file_wide() == &plan || is_shared(plan) ? 1 : plan.users;
      for (const InstalledFunction& installed : plan.functions) {
        if (installed.function->state == state)
          counts[installed.function->id] += installed.sites.size() * links;
      }
    }
  }
  return counts;
}

// --- Processes.

Result<> Attachments::set_process(Pid pid, LinkOwner owner, std::vector<MappedPlan> plans) {
  Scope& scope = scopes_[pid];
  if (scope.owner.pid != 0 && scope.owner.pid != owner.pid) {
    mark_sampled(pid);
    mailbox_.post(decode::ProcessUnprobed{pid});
    scope.told_ready = scope.failed = false;
    scope.links.clear();
  }
  scope.owner = owner;
  scope.wanted = std::move(plans);
  scope.changed = true;
  return apply();
}

void Attachments::set_ready(Pid pid, std::vector<trace::ThreadName> threads) {
  scopes_.at(pid).threads = std::move(threads);
  tell_on();
}

void Attachments::remove_process(Pid pid, bool ended) {
  if (ended) mailbox_.post(decode::ProcessUnprobed{pid, true});
  end_trial(false);
  auto removed = scopes_.extract(pid);
  if (!removed) return;
  removed.mapped().links.clear();
  steady_is_stale_ = counts_are_stale_ = true;
  for (InstalledPlan* plan : removed.mapped().installed) table_.release(*plan);
  std::ignore = apply();
}

void Attachments::give_up(Pid pid, Scope& scope, const Error& error, Leftovers& leftovers) {
  scope.failed = true;
  std::ranges::move(std::exchange(scope.links, {}), std::back_inserter(leftovers.links));
  if (pid == kFileWide) return touch_all();
  if (std::exchange(scope.told_ready, false)) mailbox_.post(decode::ProcessUnprobed{pid});
  if (error.system_error == ESRCH) return;
  marks_all_ = true;
  notes_.add(fmt::format(
      "{}; until that works, the process's calls are missing, so all counts are marked sampled",
      error.message));
}

void Attachments::retry() {
  bool has_failed = false;
  for (auto& [pid, scope] : scopes_) {
    if (pid != kFileWide && std::exchange(scope.failed, false)) has_failed = scope.changed = true;
  }
  if (has_failed) std::ignore = apply();
}

// --- Links for all processes that map a file.

void Attachments::set_file_wide(plan::SharedPlan plan) {
  Scope& scope = scopes_[kFileWide];
  scope.wanted.clear();
  if (plan) scope.wanted.push_back({std::move(plan)});
  scope.failed = false;
  atomically(kernel_.shared().outsider_seen) = 0;
  apply_everywhere();
}

const InstalledPlan* Attachments::file_wide() const {
  const auto found = scopes_.find(kFileWide);
  if (found == scopes_.end() || found->second.failed || found->second.wanted.empty() ||
      found->second.installed.empty())
    return nullptr;
  return found->second.installed.front();
}

Result<> Attachments::share(AccountId program, plan::SharedPlan plan) {
  Scope& scope = scopes_[kFirstShared + program];
  scope.owner = {kFileWide, program};
  scope.wanted = {{std::move(plan)}};
  touch_all();
  return apply();
}

void Attachments::unshare(AccountId program) {
  Scope& scope = scopes_.at(kFirstShared + program);
  scope.wanted.clear();
  scope.failed = false;
  apply_everywhere();
  scopes_.erase(kFirstShared + program);
}

void Attachments::replace_shared(const plan::SharedPlan& plan) {
  for (auto at = scopes_.lower_bound(kFirstShared); at != scopes_.end(); ++at) {
    plan::SharedPlan& current = at->second.wanted.front().plan;
    if (current->file == plan->file) at->second.changed |= std::exchange(current, plan) != plan;
  }
  std::ignore = apply();
}

bool Attachments::is_shared(const InstalledPlan& plan) const {
  return std::any_of(scopes_.lower_bound(kFirstShared), scopes_.end(), [&](const auto& entry) {
    const std::vector<MappedPlan>& wanted = entry.second.wanted;
    return !wanted.empty() && wanted.front().plan->file == plan.plan->file;
  });
}

std::vector<SiteId> Attachments::file_wide_sites() const {
  std::vector<SiteId> sites;
  for (const auto& [pid, scope] : scopes_) {
    if (scope.owner.pid != kFileWide) continue;
    for (const Link& link : scope.links)
      sites.insert(sites.end(), link.sites.begin(), link.sites.end());
  }
  return sites;
}

// Follows the plan that the known processes have of the file, for as long as that is just one.
void Attachments::review_file_wide() {
  const auto wide = scopes_.find(kFileWide);
  if (wide == scopes_.end() || wide->second.wanted.empty()) return;
  plan::SharedPlan& current = wide->second.wanted.front().plan;
  std::set<plan::SharedPlan> plans;
  for (const auto& [pid, scope] : scopes_) {
    for (const MappedPlan& mapped : scope.wanted) {
      if (pid != kFileWide && mapped.plan->file == current->file) plans.insert(mapped.plan);
    }
  }
  if (plans.size() == 1 && !wide->second.failed) {
    wide->second.changed |= std::exchange(current, *plans.begin()) != current;
    return;
  }
  wide->second.wanted.clear();
  touch_all();
}

// --- Taking all probes out.

void Attachments::suspend() {
  if (begun_) mailbox_.post(trace::Gap{.scope = trace::Gap::Scope::everything});
  suspended_ = true;
  mark_sampled(std::nullopt);
  close_all();
}

void Attachments::close_all() {
  end_trial(false);
  for (auto& [pid, scope] : scopes_) scope.links.clear();
}

bool Attachments::close_some() {
  end_trial(false);
  const bool has_any = linked_sites() > 0;
  for (auto& [pid, scope] : scopes_) linker_.close(scope.links, 1);
  return has_any;
}

std::size_t Attachments::linked_sites() const {
  std::size_t count = 0;
  for (const auto& [pid, scope] : scopes_) {
    for (const Link& link : scope.links) count += link.sites.size();
  }
  return count;
}

void Attachments::resume() {
  mark_sampled(std::nullopt);
  suspended_ = false;
  counts_are_stale_ = true;
  // The probes may find any load now, so they come back as they did at the start.
  for (const auto& [id, function] : table_.functions()) {
    if (settings_.paced && function->state == FunctionState::on && !function->told_on)
      function->state = FunctionState::waiting;
  }
  apply_everywhere();
}

Result<> Attachments::sweep_inherited(Pid child) {
  // Perf events take a stray breakpoint out at its first hit.
  if (settings_.sizing == Linker::Sizing::single) return {};
  std::set<SiteId> sites;
  for (const auto& [pid, scope] : scopes_) {
    for (const Link& link : scope.links) sites.insert(link.sites.begin(), link.sites.end());
  }
  Links links;
  return linker_.attach({child}, {sites.begin(), sites.end()}, sites.size(), links);
}

// --- Applying a change.

void Attachments::touch_all() {
  for (auto& [pid, scope] : scopes_) scope.changed = true;
}

void Attachments::apply_everywhere(const Linker::Change& change) {
  touch_all();
  // Before `begin`, the next call that can return a failure meets it again.
  if (!apply(change)) touch_all();
}

Result<> Attachments::install(Scope& scope, Leftovers& leftovers) {
  const bool waits = settings_.paced && !begun_;
  std::vector<InstalledPlan*> installed;
  for (const MappedPlan& mapped : scope.wanted) {
    const auto plan =
        table_.install(mapped.plan, waits ? FunctionState::waiting : FunctionState::on);
    if (!plan) {
      steady_is_stale_ = counts_are_stale_ = true;
      leftovers.plans.insert(leftovers.plans.end(), installed.begin(), installed.end());
      return Failure(plan.error());
    }
    installed.push_back(*plan);
  }
  if (installed != scope.installed) steady_is_stale_ = counts_are_stale_ = true;
  for (InstalledPlan* before : std::exchange(scope.installed, installed)) {
    const auto after = std::ranges::find(installed, before->module, &InstalledPlan::module);
    if (after == installed.end()) scope.verified.erase(before->module);
    if (after != installed.end() && *after != before)
      add_replanned(*before, **after, leftovers.replanned);
    leftovers.plans.push_back(before);
  }
  if (table_.ran_out_of_programs()) {
    notes_.add(fmt::format(
        "the functions have more than {} different ways to read their values, so some values are "
        "unknown: narrow -F",
        MAX_CAPTURE_PROGRAMS));
  }
  return {};
}

bool Attachments::is_wanted(const plan::PlannedSite& hook) const {
  return !unwanted_hooks_.contains(std::get<plan::Hook>(hook.actions.front().what));
}

// Unless the file-wide links serve it.
bool Attachments::has_links_for(const Scope& scope, const InstalledPlan& plan) const {
  if (scope.owner.pid == kFileWide) return true;
  const InstalledPlan* wide = file_wide();
  return (wide == nullptr || plan.module != wide->module) && !is_shared(plan);
}

WantedSites Attachments::wanted_in(const Scope& scope) const {
  WantedSites wanted{{}, std::vector<bool>(table_.sites().size())};
  const auto need = [&](SiteId id) {
    if (table_.sites()[id].refused) return;
    wanted.needed.push_back(id);
    wanted.allowed[id] = true;
  };
  for (const InstalledPlan* plan : scope.installed) {
    if (!has_links_for(scope, *plan)) continue;
    for (const InstalledFunction& installed : plan->functions) {
      // The entry last, should a link end within the function.
      if (installed.function->is_attached())
        std::for_each(installed.sites.rbegin(), installed.sites.rend(), need);
      if (installed.function->state != FunctionState::waiting) continue;
      for (const SiteId id : installed.sites) wanted.allowed[id] = true;
    }
    for (const plan::SiteIndex index : plan->plan->stack_moves) {
      if (stack_moves_) need(plan->sites[index]);
    }
    for (const plan::SiteIndex index : plan->plan->hooks) {
      if (is_wanted(plan->plan->sites[index])) need(plan->sites[index]);
    }
  }
  return wanted;
}

void Attachments::find_steady_sites() {
  steady_.assign(table_.sites().size(), false);
  for (const Module& module : table_.modules()) {
    for (const InstalledPlan& plan : module.plans) {
      for (const InstalledFunction& installed : plan.functions) {
        if (!is_steady(installed.function->state)) continue;
        for (const SiteId id : installed.sites) steady_[id] = true;
      }
      for (const plan::SiteIndex index : plan.plan->stack_moves) {
        if (stack_moves_) steady_[plan.sites[index]] = true;
      }
      for (const plan::SiteIndex index : plan.plan->hooks)
        steady_[plan.sites[index]] = is_wanted(plan.plan->sites[index]);
    }
  }
}

void Attachments::skip(const std::vector<TracedFunction*>& functions, plan::SkipReason reason) {
  std::vector<FunctionId> ids;
  for (TracedFunction* function : functions) {
    if (std::exchange(function->state, FunctionState::off) == FunctionState::off) continue;
    mailbox_.post(trace::Skipped{function->name, std::string(describe(reason))});
    ids.push_back(function->id);
  }
  steady_is_stale_ = counts_are_stale_ = true;
  tell_off(ids, CoverageState::removed);
  touch_all();
}

bool Attachments::skip_refused() {
  const std::vector<SiteId> refused = linker_.take_refused();
  if (refused.empty()) return false;
  for (const SiteId id : refused) table_.mark_refused(id);
  std::vector<TracedFunction*> functions;
  for (const Module& module : table_.modules()) {
    for (const InstalledPlan& plan : module.plans) {
      for (const InstalledFunction& installed : plan.functions) {
        if (std::ranges::any_of(installed.sites,
                                [&](SiteId id) { return table_.sites()[id].refused; }))
          functions.push_back(installed.function);
      }
    }
  }
  skip(functions, plan::SkipReason::refused);
  return true;
}

// An attach can succeed and plant nothing, and silence must not pass for "not called".
bool Attachments::skip_unplanted(Pid pid, Scope& scope) {
  std::vector<TracedFunction*> unplanted;
  for (std::size_t at = 0; at < scope.installed.size(); ++at) {
    const InstalledPlan& plan = *scope.installed[at];
    if (scope.verified.contains(plan.module)) continue;
    std::vector<std::uint64_t> entries;
    for (const InstalledFunction& installed : plan.functions) {
      if (!installed.function->is_attached()) continue;
      const std::uint64_t offset = table_.sites()[installed.sites.front()].planned->offset;
      entries.push_back(scope.wanted[at].bias + offset);
    }
    if (entries.empty()) continue;
    scope.verified.insert(plan.module);
    bool absent = true;
    for (std::size_t next = 0; absent && next < entries.size();
         next += entries.size() / kSitesReadBack + 1)
      absent = !kernel_.has_breakpoint(pid, entries[next]).value_or(true);
    if (!absent) continue;
    notes_.add(fmt::format(
        "the kernel planted no probe in {} of process {}: its mapping is writable or shared, "
        "or an overlay has copied the file up since it was mapped; restart the process",
        plan.plan->file->name, pid));
    if (plan.users > 1 + (file_wide() == &plan ? 1 : 0) || plan.module->plans.size() > 1) continue;
    for (const InstalledFunction& installed : plan.functions)
      unplanted.push_back(installed.function);
  }
  if (!unplanted.empty()) skip(unplanted, plan::SkipReason::not_planted);
  return !unplanted.empty();
}

bool Attachments::has_all_breakpoints(Pid pid, Pid thread) const {
  const auto found = scopes_.find(pid);
  if (found == scopes_.end() || found->second.failed || suspended_) return true;
  const Scope& scope = found->second;
  std::size_t count = 0;
  for (std::size_t at = 0; at < scope.installed.size(); ++at) {
    for (const InstalledFunction& installed : scope.installed[at]->functions) {
      if (!installed.function->is_attached()) continue;
      for (const SiteId id : installed.sites) {
        const std::optional<bool> is_planted = kernel_.has_breakpoint(
            thread, scope.wanted[at].bias + table_.sites()[id].planned->offset);
        if (!is_planted) return true;  // the whole process is ending
        if (!*is_planted || ++count > kMostSitesReadInFull) return false;
      }
    }
  }
  return true;
}

Result<> Attachments::apply(const Linker::Change& change) {
  Leftovers leftovers;
  Result<> outcome;
  std::vector<Pid> updated;
  end_trial(false);
  review_file_wide();
  // The file-wide scope comes first. If it fails, it has touched the others before their turn.
  for (auto& [pid, scope] : scopes_) {
    if (!std::exchange(scope.changed, false) || (scope.failed && pid != kFileWide)) continue;
    Result<> done = install(scope, leftovers);
    if (done && !suspended_)
      done = linker_.update(scope.owner, wanted_in(scope), change, scope.links, leftovers.links);
    if (!done && !begun_ && pid != kFileWide && done.error().system_error != ESRCH) {
      outcome = done;
    } else if (!done) {
      give_up(pid, scope, done.error(), leftovers);
    } else if (scope.owner.pid != kFileWide && !suspended_) {
      updated.push_back(pid);
    }
  }
  bool skipped = skip_refused();
  const std::vector replanned(leftovers.replanned.begin(), leftovers.replanned.end());
  tell_off(replanned, CoverageState::removed);
  tell_on();
  leftovers.links.clear();
  for (InstalledPlan* plan : leftovers.plans) table_.release(*plan);
  for (const Pid pid : updated) skipped |= skip_unplanted(pid, scopes_.at(pid));
  if (std::exchange(steady_is_stale_, false)) find_steady_sites();
  if (counts_are_stale_) tell_of_retired();
  if (std::exchange(counts_are_stale_, false)) count_states();
  skipped_apply_ = false;
  return skipped && outcome ? apply() : outcome;
}

}  // namespace utrace::live
