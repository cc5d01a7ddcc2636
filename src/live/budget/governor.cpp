#include "live/budget/governor.h"

#include <algorithm>
#include <cmath>

#include "base/atomically.h"
#include "base/text.h"
#include "base/units.h"

namespace utrace::live {
namespace {

constexpr double kUsualLimit = 0.1;
constexpr std::uint64_t kCalmStepNs = 50 * kMillisecond;
constexpr std::uint64_t kRestingStepNs = 500 * kMillisecond;
constexpr std::uint64_t kAlertStepNs = 10 * kMillisecond;
constexpr std::uint64_t kWaitingStepNs = 4 * kMillisecond;
constexpr std::uint64_t kLongestBurstNs = 20 * kMillisecond;
// The sites of a trial or a burst go in and come out within one request of the target's.
constexpr std::uint64_t kCostOfBriefSwitchNs = 1200 * kMicrosecond;
constexpr std::size_t kLeastSitesOfBriefSwitch = 48;
constexpr std::size_t kMostSitesOfBriefSwitch = 192;
constexpr std::size_t kSitesOfTurn = 128;
constexpr std::size_t kLeastSitesOfWarmTurn = 16;
constexpr double kIdleShare = 0.05;
constexpr std::size_t kTurnsAtOnceWhenIdle = 4;
constexpr std::uint64_t kLongestTrialNs = 2 * kMillisecond;
// A shorter look would miss functions, and to take one out later costs its whole link twice over.
constexpr std::uint64_t kCostOfTrialNs = 1500 * kMicrosecond;
// With fewer functions waiting, trials would save little, and could pause one that fits.
constexpr std::size_t kLeastWaitingForTrials = 256;
// Past these, more bursts would only pile up links that are still closing, or messages unread.
constexpr std::size_t kMostClosingForBurst = 32;
constexpr std::size_t kMostUnreadForBurst = 256;
// A target that is known to be busy gets its next functions on little credit, so that the brake
// finds the hot ones among them sooner.
constexpr double kFullnessToAttach = 0.7;
constexpr double kFullnessToAttachWhenBusy = 0.25;
constexpr double kFullnessToBurst = 0.6;
constexpr std::uint64_t kLongestStallNs = 200 * kMillisecond;
constexpr std::uint64_t kLongestAttachNs = 15 * kSecond;
// With most functions in by then, a little more time spares the rest a mark.
constexpr std::uint64_t kLongestNearlyDoneAttachNs = 30 * kSecond;
// A hot probe that is to come out can stay until each of these threads has had its turn: see
// bpf/switching.h. That is too long for a burst.
constexpr double kRivalsOfCrowd = 16;
// With more processes, looking at each would hold up a brake.
constexpr std::size_t kMostTargetsOfCrowd = 64;
// More could wait for each other although a CPU is idle, as they may be confined to others.
constexpr double kFewThreads = 4;
// A fork copies the page tables of code with breakpoints, and an exec their pages. In profiles of a
// small program, each took as long as planting about so many.
constexpr std::uint64_t kPlantingsOfFork = 4;
constexpr std::uint64_t kPlantingsOfStart = 6;
constexpr double kSlowedShare = 0.3;
constexpr unsigned kCreditsOfPatience = 4;

void note_unfollowed(Notes& notes) {
  notes.add(
      "some traced functions end by jumping to a function that is too busy to probe: their times "
      "now stop at that jump and their results are unknown (--max-overhead off avoids that)");
}

}  // namespace

Governor::Governor(const Parts& parts, std::optional<double> limit, bool exact)
    : parts_(parts),
      limit_(limit),
      exact_(exact),
      meter_(parts.attachments, parts.kernel.shared()),
      ledgers_(parts.host, parts.tracker, parts.kernel.shared(), limit.value_or(kUsualLimit)),
      bursts_(limit.value_or(kUsualLimit)),
      scout_(parts.attachments.table(), limit.value_or(kUsualLimit)),
      fork_allowance_(limit.value_or(kUsualLimit)) {}

// --- Measuring.

void Governor::begin() {
  if (const std::size_t waiting = parts_.attachments.count_of(FunctionState::waiting)) {
    parts_.notes.add(
        fmt::format("the target is too busy to take all probes quickly, so the trace begins with "
                    "{} still to attach, marked sampled; narrow -F to avoid that",
                    counted(waiting, "function")));
  }
  measure();
  traps_ns_ = cpu_ns_ = other_cost_ns_ = 0;
  recent_cost_ns_ = recent_time_ns_ = 0;
  parts_.gauges.probe_cost_ns = parts_.gauges.overhead_ppm = 0;
}

void Governor::show(const Ledgers::Period& period) {
  // The estimate can be too high, and a trap is CPU time of the target's. Its clock moves by ticks,
  // and a process's last stretch is never read.
  constexpr std::uint64_t kClockSlackNs = kCalmStepNs;
  traps_ns_ += period.cost_ns - period.held_ns;
  cpu_ns_ += period.cpu_ns + period.earlier_cpu_ns;
  other_cost_ns_ += period.held_ns + period.own_work_ns;
  parts_.gauges.probe_cost_ns = std::min(traps_ns_, cpu_ns_ + kClockSlackNs) + other_cost_ns_;
  const double kept = std::exp(-static_cast<double>(period.wall_ns) / kSecond);
  recent_cost_ns_ = recent_cost_ns_ * kept + period.cost_ns + period.own_work_ns;
  recent_time_ns_ = recent_time_ns_ * kept + period.time_ns;
  parts_.gauges.overhead_ppm =
      1e6 * std::min(1.0, recent_cost_ns_ / std::max(recent_time_ns_, 1.0));
}

void Governor::measure() {
  Attachments& attachments = parts_.attachments;
  const std::uint64_t switching_ns =
      attachments.take_switched_sites() * parts_.kernel.site_switch_ns();
  const std::uint64_t waits_ns = atomically(parts_.kernel.shared().switch_waits_ns).exchange(0) +
                                 (parts_.children.forks_all_the_time() ? switching_ns : 0);
  const Children::Births births = parts_.children.take_births();
  const Ledgers::Costs costs{
      meter_.read(births.program_starts),
      parts_.events != nullptr ? parts_.events->take_cost_ns() : 0,
      switching_ns,
      waits_ns,
      (births.forks * kPlantingsOfFork + births.program_starts * kPlantingsOfStart) *
          attachments.table().costs().planting_ns,
      attachments.file_wide() == nullptr,
      runs_ahead_ || bursts_.due_ns() || attachments.count_of(FunctionState::waiting) > 0};
  const Ledgers::Period period = ledgers_.book(costs);
  show(period);
  runs_ahead_ = parts_.kernel.adapt_to(limit_ && is_target_crowded() ? kernel::Crowding::crowd
                                                                     : kernel::Crowding::some);
  all_cost_ns_ += period.cost_ns;
  if (period.cost_ns > 0) last_cost_at_ns_ = parts_.host.now_ns();
  if (period.time_ns > 0) {
    const double weight = 1 - std::exp(-4.0 * period.wall_ns / kSecond);
    steady_share_ +=
        (static_cast<double>(costs.hits.steady_ns) / period.time_ns - steady_share_) * weight;
  }
  const std::uint64_t forking_ns =
      (parts_.children.is_forking() ? period.held_ns : 0) + period.unseen_children_ns;
  fork_allowance_.spend(period.wall_ns, period.cpu_ns, forking_ns);
  children_were_unseen_ |=
      period.unseen_children_ns > period.time_ns * limit_.value_or(1) * kSteadyPart;
  if (trial_) {
    trial_->time_ns += period.time_ns;
    trial_->hits_ns += costs.hits.all_ns - costs.hits.steady_ns;
  }
  if (!burst_) return;
  burst_->time_ns += period.time_ns;
  burst_->hits_ns += costs.hits.all_ns - costs.hits.steady_ns;
  // The sites have yet to come out again.
  burst_->other_cost_ns += 2 * period.switching_ns + period.unseen_children_ns;
}

// Other programs' threads do not queue for a target's lock. Nothing with too many targets to ask.
std::optional<std::uint32_t> Governor::most_threads() const {
  if (parts_.tracker.targets().size() > kMostTargetsOfCrowd) return std::nullopt;
  std::uint32_t most = 0;
  for (const auto& [pid, target] : parts_.tracker.targets()) {
    if (const auto status = parts_.host.status(pid)) most = std::max(most, status->threads);
  }
  return most;
}

bool Governor::is_target_crowded() const {
  return ledgers_.rivals_per_cpu() > kRivalsOfCrowd &&
         most_threads().value_or(0) > kRivalsOfCrowd * parts_.host.cpu_count();
}

bool Governor::has_target_room() const {
  return !runs_ahead_ && ledgers_.has_idle_cpu() &&
         (ledgers_.rivals_per_cpu() * parts_.host.cpu_count() <= kFewThreads ||
          most_threads().value_or(~0U) <= kFewThreads);
}

// --- Pausing.

void Governor::restart_window() {
  meter_.clear_tally();
  ledgers_.restart_window();
  if (parts_.events != nullptr) parts_.events->clear_tally();
}

void Governor::pause(const std::vector<FunctionId>& functions) {
  if (functions.empty()) return;
  parts_.notes.add(
      "over the overhead budget: the busiest functions are now probed only part of the time, and "
      "marked sampled (narrow -F or raise --max-overhead; profile --sample needs no probes)");
  for (const FunctionId id : functions) bursts_.add(id, parts_.host.now_ns());
  parts_.attachments.shed(functions, FunctionState::sampled);
  if (!first_pause_ns_) first_pause_ns_ = parts_.host.now_ns();
}

void Governor::relieve_forks() {
  if (fork_allowance_.fullness() > 0) return;
  if (parts_.children.make_forks_cheaper()) {
    fork_allowance_ = Allowance(limit_.value_or(kUsualLimit));
    return;
  }
  if (!limit_ || !std::exchange(children_were_unseen_, false) || !parts_.children.has_unseen())
    return;
  unseen_children_at_ns_ = parts_.host.now_ns();
  std::vector<FunctionId> all;
  for (const auto& [id, function] : parts_.attachments.table().functions()) {
    if (function->state == FunctionState::on) all.push_back(id);
  }
  if (all.empty()) return;
  parts_.notes.add(
      "all functions are now sampled, to stay within the overhead budget: the target's short-lived "
      "children inherit its breakpoints, and their cost cannot be measured while other processes "
      "run the same program");
  pause(all);
}

// True if that is all that can be done for now.
bool Governor::unfollow_tail_callees() {
  const std::uint64_t steady_ns = ledgers_.window().steady_ns;
  const HitMeter::Followers followers = meter_.costly_followers(2, steady_ns / 64);
  if (followers.ids.empty()) return false;
  // Where they are most of the trouble, the functions stay exact if the new plan comes soon.
  const bool is_patient = parts_.attachments.has_begun() && followers.cost_ns > steady_ns / 2 &&
                          parts_.attachments.table().ids_in_use() <= kMostSitesOfQuickPlan;
  if (is_patient && patient_until_cost_ns_ && all_cost_ns_ < *patient_until_cost_ns_) return true;
  if (is_patient && !patient_until_cost_ns_) {
    patient_until_cost_ns_ = all_cost_ns_ + kCreditsOfPatience * credit_ns(*limit_);
    replan_without_tail_callees(followers.ids);
    return true;
  }
  withhold(followers.ids);
  return false;
}

void Governor::withhold(const std::vector<FunctionId>& ids) {
  parts_.attachments.shed(ids, FunctionState::withheld);
  withheld_.insert(withheld_.end(), ids.begin(), ids.end());
}

void Governor::replan_without_tail_callees(const std::vector<FunctionId>& ids) {
  ++replans_;
  parts_.tracker.edit(
      PlanEdit::Kind::stop_following_tail_calls, ids, [this, ids](const std::vector<FunctionId>&) {
        note_unfollowed(parts_.notes);
        if (--replans_ == 0) patient_until_cost_ns_.reset();
        parts_.attachments.change_all(ids, FunctionState::withheld, FunctionState::waiting);
        restart_window();
        due_ns_ = 0;
      });
}

// Installing a large plan keeps this thread from the brakes for tens of milliseconds. So one plan
// serves many functions, and comes while nothing is attached on trial.
void Governor::replan_withheld() {
  const std::uint64_t now_ns = parts_.host.now_ns();
  if (withheld_.empty() || replans_ > 0 || waiting_ > 0 || burst_ || now_ns < next_replan_ns_)
    return;
  if (parts_.attachments.has_begun()) next_replan_ns_ = now_ns + kSecond;
  replan_without_tail_callees(std::exchange(withheld_, {}));
}

// With no budget a user pays for the calls that were asked for, but not for a wildcard's catch of
// some function that ends in a jump to free.
void Governor::spare_worst_tail_callees() {
  if (parts_.gauges.overhead_ppm <= 1e6 * kUsualLimit) return restart_window();
  if (parts_.tracker.is_planning()) return;
  std::vector<FunctionId> followers = meter_.costly_followers(100, 100 * kMillisecond).ids;
  std::erase_if(followers, [&](FunctionId id) {
    return parts_.attachments.table().functions().at(id)->named_exactly;
  });
  if (followers.empty()) return;
  parts_.tracker.edit(PlanEdit::Kind::stop_following_tail_calls, followers,
                      [this](const std::vector<FunctionId>&) { note_unfollowed(parts_.notes); });
}

// What costs the user least goes first. True if that may be enough.
bool Governor::shed_extras() {
  const Ledgers::Window& window = ledgers_.window();
  const std::uint64_t allowed_ns = window.time_ns * *limit_ * kPartAfterPausing;
  bool shed = false;
  for (const trace::KernelSource source : parts_.events != nullptr
                                              ? parts_.events->over_allowance(allowed_ns)
                                              : std::vector<trace::KernelSource>()) {
    // A pause is announced before it begins, and its end after that, so what lies outside is whole.
    parts_.mailbox.post(trace::KernelCoverage{0, source, false});
    parts_.events->pause(source);
    parts_.notes.add(
        "the kernel's events come too often for the overhead budget: the busiest kind is now "
        "paused at times, and what that leaves out is marked sampled or unknown");
    shed = true;
  }
  const auto is_too_costly = [&](std::uint64_t cost_ns) {
    return cost_ns > allowed_ns && cost_ns > window.steady_ns / 4;
  };
  if (is_too_costly(meter_.stack_moves_ns())) {
    parts_.attachments.drop_stack_moves();
    parts_.notes.add(
        "exceptions, longjmp and fiber switches come too often for the overhead budget: a call "
        "that is ended by one may now show too long a time");
    shed = true;
  }
  for (const plan::Hook hook : {plan::Hook::remap, plan::Hook::protect}) {
    if (!is_too_costly(meter_.hook_ns(hook))) continue;
    parts_.attachments.set_hook(hook, false);
    shed = true;
  }
  return shed;
}

void Governor::keep_within_limit() {
  const std::optional<SiteId> braked_at = std::exchange(braked_at_, std::nullopt);
  const Ledgers::Window& window = ledgers_.window();
  const bool is_stalled =
      stalled_since_ns_ && parts_.host.now_ns() > *stalled_since_ns_ + kLongestStallNs;
  std::uint64_t excess_ns = is_stalled ? ledgers_.excess_ns(kPartAfterPausing, false)
                                       : ledgers_.excess_ns(kSteadyPart, true);
  const bool blames_site = braked_at && *braked_at < parts_.attachments.steady_sites().size() &&
                           parts_.attachments.steady_sites()[*braked_at];
  if (blames_site) excess_ns = std::max(excess_ns, credit_ns(*limit_));
  // The kernel counts in lumps, so its brake can come a little before the evidence is whole.
  if (excess_ns == 0 || window.steady_ns < evidence_ns(*limit_) * 3 / 4) {
    const bool fits = ledgers_.excess_ns(is_stalled ? kPartAfterPausing : kSteadyPart, false) == 0;
    if (!blames_site && (fits || ledgers_.fullness() >= 1)) restart_window();
    return;
  }
  if (burst_) end_burst();
  if (shed_extras()) return restart_window();
  if (unfollow_tail_callees()) return;

  const std::vector<FunctionLoad> loads = meter_.loads();
  std::vector<FunctionId> paused =
      choose_to_pause(loads, excess_ns, window.steady_ns > kSlowedShare * window.cpu_ns);
  // One thread's functions need not be those that cost all threads most.
  for (const FunctionId id :
       blames_site ? meter_.users_of(*braked_at) : std::vector<FunctionId>()) {
    const auto load = std::ranges::find(loads, id, &FunctionLoad::id);
    if (load != loads.end() && load->cost_ns >= evidence_ns(*limit_) / 2 &&
        std::ranges::count(paused, id) == 0)
      paused.push_back(id);
  }
  pause(paused);
  stalled_since_ns_.reset();
  restart_window();
}

// --- Spending what is left.

std::size_t Governor::sites_of_brief_switch() const {
  return std::clamp<std::size_t>(kCostOfBriefSwitchNs / (parts_.kernel.site_switch_ns() + 1),
                                 kLeastSitesOfBriefSwitch, kMostSitesOfBriefSwitch);
}

// Where thousands of functions still wait, the busy ones would else show nothing for a long time.
bool Governor::is_turn_of_bursts() const {
  return scouts_ && !trial_ && parts_.attachments.has_begun() &&
         (burst_ || parts_.host.now_ns() >= bursts_.due_ns().value_or(~std::uint64_t{0}));
}

Result<> Governor::attach_more() {
  const double needed = first_pause_ns_ ? kFullnessToAttachWhenBusy : kFullnessToAttach;
  if (ledgers_.fullness() < needed) {
    // Debt takes its own time to repay. Only what the steady costs keep from coming back is a
    // stall.
    if (!stalled_since_ns_) stalled_since_ns_ = parts_.host.now_ns();
    return {};
  }
  stalled_since_ns_.reset();
  Attachments& attachments = parts_.attachments;
  scouts_ |= !burst_ && first_pause_ns_ && waiting_ >= kLeastWaitingForTrials;
  const bool is_idle = !first_pause_ns_ && ledgers_.busy_share() < kIdleShare;
  const std::size_t most_sites =
      std::max(kSitesOfTurn, attachments.link_size()) * (is_idle ? kTurnsAtOnceWhenIdle : 1);
  Scout::Turn turn =
      scout_.next({most_sites, std::max(kLeastSitesOfWarmTurn, attachments.link_size() / 6),
                   scouts_ ? sites_of_brief_switch() : 0,
                   [&](SiteId site) { return meter_.was_ever_hit(site); }});
  if (attachments.has_begun() && !turn.hot.empty()) {
    pause(turn.hot);
    return {};
  }
  // Until the next measurement, threads need not wait in their probes while sites go in.
  if (scouts_ && turn.is_cold && has_target_room()) parts_.kernel.adapt_to(kernel::Crowding::none);
  if (!turn.cleared.empty())
    return attachments.attach_waiting(*turn.plan, turn.cleared, most_sites);
  if (turn.trial.empty()) {
    pause(turn.hot);
    withhold(turn.with_hot_tail_callees);
    return {};
  }
  meter_.clear_burst();
  if (attachments.begin_trial(*turn.plan, turn.trial, most_sites)) {
    trial_ = {std::move(turn.trial), parts_.host.now_ns() + kLongestTrialNs};
    // The last site to go in gets the whole time too.
    measure();
    trial_->hits_ns = 0;
  } else {
    // They are all in already, for functions that the target can afford.
    scout_.judge(turn.trial, {[](SiteId) { return 0; }});
  }
  return {};
}

void Governor::end_trial() {
  const Trial trial = *std::exchange(trial_, std::nullopt);
  if (!parts_.attachments.is_on_trial()) return;
  const auto cost_ns = [&](SiteId site) { return meter_.burst_cost_ns(site); };
  parts_.attachments.end_trial(!scout_.judge(trial.sites, {cost_ns, trial.time_ns}));
}

void Governor::start_burst() {
  Attachments& attachments = parts_.attachments;
  const std::unordered_map<FunctionId, std::size_t> sites =
      attachments.site_counts(FunctionState::sampled);
  const std::size_t processes = std::max<std::size_t>(parts_.tracker.targets().size(), 1);
  const auto sites_of = [&](FunctionId id) -> std::optional<std::size_t> {
    const auto function = attachments.table().functions().find(id);
    if (function == attachments.table().functions().end() ||
        function->second->state != FunctionState::sampled)
      return std::nullopt;
    const std::size_t count = sites.contains(id) ? sites.at(id) : 0;
    // A function that is inlined in hundreds of places would take too long to go in and come out.
    const std::size_t most = std::max(kMostSitesOfBriefSwitch, 2 * sites_of_brief_switch());
    const bool fits = count * ledgers_.busy_share() <= most * processes;
    return fits ? count : 0;
  };
  std::vector<FunctionId> functions =
      bursts_.take_turn(sites_of, sites_of_brief_switch(), parts_.host.now_ns());
  if (functions.empty()) return;
  if (ledgers_.rivals_per_cpu() > kRivalsOfCrowd && !runs_ahead_) {
    return parts_.notes.add(
        "so many threads wait for a CPU that a busy probe can take seconds to come out, so sampled "
        "functions are not probed at all meanwhile (profile --sample needs no probes)");
  }
  meter_.clear_burst();
  attachments.set_state(functions, FunctionState::in_burst);
  burst_ = {std::move(functions), parts_.host.now_ns() + kLongestBurstNs};
}

void Governor::end_burst() {
  const Burst burst = *std::exchange(burst_, std::nullopt);
  const std::uint64_t now_ns = parts_.host.now_ns();
  const std::vector<FunctionId> cooled =
      bursts_.finish_turn({meter_.burst_loads(), burst.time_ns, ledgers_.parallelism(),
                           burst.other_cost_ns, steady_share_},
                          now_ns);
  // What the children paid for them is not in the burst's count.
  if (now_ns < unseen_children_at_ns_ + kSecond) {
    for (const FunctionId id : cooled) bursts_.add(id, now_ns);
  } else {
    parts_.attachments.change_all(cooled, FunctionState::in_burst, FunctionState::on);
  }
  parts_.attachments.change_all(burst.functions, FunctionState::in_burst, FunctionState::sampled);
}

void Governor::plan_next_step() {
  const std::uint64_t now_ns = parts_.host.now_ns();
  const bool is_calm = ledgers_.fullness() >= 1 && fork_allowance_.fullness() >= 1;
  due_ns_ = now_ns + (is_calm && !parts_.children.is_forking() ? kCalmStepNs : kAlertStepNs);
  // The kernel's own events pull no brake.
  if (rests_ && is_calm && now_ns > last_cost_at_ns_ + kSecond && !bursts_.due_ns() &&
      parts_.events == nullptr)
    due_ns_ = now_ns + kRestingStepNs;
  if (!limit_) return;
  if (waiting_ > 0)
    due_ns_ = stalled_since_ns_ || is_turn_of_bursts() ? now_ns + kWaitingStepNs : now_ns;
  if (trial_) {
    due_ns_ = trial_->end_ns;
    const std::uint64_t trial_ns = kCostOfTrialNs * ledgers_.parallelism();
    return ledgers_.set_brakes(trial_ns - std::min(trial_ns, trial_->hits_ns));
  }
  if (burst_) due_ns_ = std::min(due_ns_, burst_->end_ns);
  const std::uint64_t burst_ns = credit_ns(*limit_) * ledgers_.parallelism() / 3;
  ledgers_.set_brakes(burst_ ? std::optional(burst_ns - std::min(burst_ns, burst_->hits_ns))
                             : std::nullopt);
}

bool Governor::has_settled() const {
  const std::size_t left = parts_.attachments.count_of(FunctionState::waiting) +
                           parts_.attachments.count_of(FunctionState::withheld);
  const bool is_nearly_done = left < parts_.attachments.table().functions().size() / 2;
  const std::uint64_t longest_ns = is_nearly_done ? kLongestNearlyDoneAttachNs : kLongestAttachNs;
  return left == 0 || (first_pause_ns_ && parts_.host.now_ns() > *first_pause_ns_ + longest_ns);
}

Result<> Governor::step() {
  measure();
  relieve_forks();
  if (!limit_) {
    exact_ ? restart_window() : spare_worst_tail_callees();
    plan_next_step();
    return {};
  }
  const std::uint64_t now_ns = parts_.host.now_ns();
  const std::uint64_t burst_ns = credit_ns(*limit_) * ledgers_.parallelism() / 3;
  if (burst_ && (now_ns >= burst_->end_ns || burst_->hits_ns >= burst_ns * 3 / 4 || braked_at_))
    end_burst();
  if (trial_ && now_ns < trial_->end_ns && !braked_at_ &&
      trial_->hits_ns < kCostOfTrialNs * ledgers_.parallelism() * 3 / 4) {
    plan_next_step();
    return {};
  }
  if (trial_) end_trial();
  keep_within_limit();
  for (const trace::KernelSource source : parts_.events != nullptr && ledgers_.fullness() >= 1
                                              ? parts_.events->resume_all()
                                              : std::vector<trace::KernelSource>())
    parts_.mailbox.post(trace::KernelCoverage{0, source, true});

  waiting_ =
      parts_.attachments.is_suspended() ? 0 : parts_.attachments.count_of(FunctionState::waiting);
  if (waiting_ == 0) stalled_since_ns_.reset();
  if (scouts_ && waiting_ == 0 && withheld_.empty() && replans_ == 0) {
    scouts_ = false;
    scout_.forget();
  }
  replan_withheld();
  const bool has_room = parts_.attachments.has_begun() && !parts_.attachments.is_suspended() &&
                        !burst_ && replans_ == 0 && ledgers_.fullness() >= kFullnessToBurst &&
                        parts_.kernel.closing_count() < kMostClosingForBurst &&
                        parts_.mailbox.backlog() < kMostUnreadForBurst;
  if (waiting_ > 0 && !is_turn_of_bursts()) {
    UTRACE_TRY(attach_more());
  } else if (has_room && now_ns >= bursts_.due_ns().value_or(~std::uint64_t{0})) {
    start_burst();
  } else if (has_room && now_ns >= next_merge_ns_) {
    next_merge_ns_ = now_ns + kSecond;
    parts_.attachments.merge_small_links();
  }
  plan_next_step();
  return {};
}

// --- The end.

std::uint64_t Governor::time_to_detach_ns() const {
  if (!limit_ || parts_.children.is_forking() || parts_.tracker.targets().empty()) return 0;
  return parts_.attachments.linked_sites() * parts_.kernel.site_switch_ns() *
         ledgers_.busy_share() / parts_.tracker.targets().size() / (*limit_ * kSpendingPart);
}

bool Governor::detach_some() {
  if (trial_) end_trial();
  if (burst_) end_burst();
  measure();
  // Where the hits cost too much, or are not all seen, haste does less harm.
  const bool are_hits_costly =
      ledgers_.window().steady_ns >= credit_ns(*limit_) && ledgers_.excess_ns(1, true) > 0;
  if (are_hits_costly || parts_.children.is_forking()) return false;
  if (ledgers_.excess_ns(1, false) == 0) restart_window();
  const bool has_credit = ledgers_.fullness() >= kFullnessToAttachWhenBusy;
  due_ns_ = parts_.host.now_ns() + (has_credit ? 0 : kWaitingStepNs);
  return !has_credit || parts_.attachments.close_some();
}

}  // namespace utrace::live
