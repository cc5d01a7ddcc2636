#include "live/controller.h"

#include <poll.h>

#include <algorithm>
#include <filesystem>

#include "base/overloaded.h"
#include "base/text.h"
#include "base/units.h"
#include "live/probes/linux_probe_kernel.h"
#include "live/run_header.h"
#include "live/watch_rules.h"
#include "process/cpu_share.h"

namespace utrace::live {
namespace {

// Messages wait while the output is blocked. With this many, the probes come out until it is not.
constexpr std::size_t kMostUnreadMessages = 1 << 16;
// What the budget earns in this time, the target can lose at once.
constexpr std::uint64_t kQuickDetachNs = 200 * kMillisecond;
constexpr int kLeasePollMs = 5;

}  // namespace

Result<std::unique_ptr<Controller>> Controller::create(const Shared& shared, ProcessPlanner planner,
                                                       std::vector<process::Process> processes) {
  std::unique_ptr<Controller> controller(new Controller(shared));
  UTRACE_TRY(controller->prepare(std::move(planner)));
  for (process::Process& process : processes) {
    const Pid pid = process.pid();
    controller->asked_for_.push_back(pid);
    controller->host_->pin(std::move(process));
    UTRACE_TRY(controller->tracker_->add(pid, !shared.command));
  }
  return controller;
}

Result<> Controller::prepare(ProcessPlanner planner) {
  const RunOptions& options = shared_.options;
  kernel::BpfPrograms& programs = shared_.programs;
  const bool has_budget = options.max_overhead.has_value();
  const bool perf = programs.link_kind() == kernel::LinkKind::perf;
  const bool watches = options.targets.is_watched();
  const Watcher::Settings watching = watch_settings(options, programs);
  if (has_budget || watches) guard_ = UTRACE_TRY(kernel::SuspendGuard::start(programs.shared()));
  const kernel::ProbeCosts costs = UTRACE_TRY(kernel::measure_probe_costs(programs, closer_));
  planner.set_machine(options_for(options.exit_probes, costs, programs.link_kind()));
  if (watching.shares_programs) planner.share_programs();
  if (watches)
    UTRACE_TRY(process::at_nice(shared_.courtesy.starting, [&] { return plan_ahead(planner); }));

  kernel_ = make_linux_probe_kernel(programs, closer_, guard_.get());
  host_ = UTRACE_TRY(LinuxHost::create(programs, std::move(planner),
                                       has_budget ? std::optional(kSecond) : std::nullopt));
  host_->planner().set_nice(shared_.courtesy.starting);
  alerts_ = UTRACE_TRY(kernel::Ring::open(programs.alerts_ring()));
  const auto kernel_calls = static_cast<FunctionId>(shared_.kernel_calls);
  attachments_.emplace(
      *kernel_, shared_.mailbox, notes_,
      Attachments::Settings{{costs, kernel_calls, kernel_calls > 0 ? 1U : 0U, options.reuses_ids},
                            perf         ? Linker::Sizing::single
                            : has_budget ? Linker::Sizing::small
                                         : Linker::Sizing::large,
                            has_budget,
                            watches});
  attachments_->set_progress(options.search.progress);
  const bool follows = options.follows_forks();
  tracker_.emplace(*host_, *kernel_, *attachments_, shared_.mailbox, notes_,
                   Tracker::Settings{follows, !options.search.modules.empty(), perf, watches});
  children_.emplace(*host_, *tracker_, *attachments_, shared_.mailbox, notes_,
                    Children::Settings{follows, has_budget, !perf && !watching.shares_programs});
  governor_.emplace(Governor::Parts{*host_, *kernel_, *attachments_, *tracker_, *children_,
                                    shared_.mailbox, notes_, shared_.gauges, shared_.events},
                    options.max_overhead, options.exact);
  if (watches || options.remote) governor_->rest_when_idle();
  if (!watches) return {};
  leaves_at_exec_ = bpf_options(options).leaves_at_exec;
  if (options.targets.has_names()) host_->holds()->run_ahead_of_others();
  watch_host_.emplace(options.targets, programs, host_->planner(), *guard_);
  watcher_.emplace(
      Watcher::Parts{*host_, *watch_host_, *kernel_, *attachments_, *tracker_, *children_, notes_},
      watching);
  return watch_host_->watch_names();
}

Controller::~Controller() {
  stop();
  while (watcher_ && !watcher_->finish()) poll(nullptr, 0, kLeasePollMs);
}

// --- The start.

// A program that does not run yet is planned now, so that a bad pattern is refused at once and the
// first process need not wait. An agent goes on, as the next build may do better.
Result<> Controller::plan_ahead(ProcessPlanner& planner) {
  const RunOptions& options = shared_.options;
  for (const std::string& cgroup : options.targets.cgroups) {
    if (!process::members_of(cgroup))
      notes_.add(fmt::format("there is no control group {} yet", cgroup));
  }
  for (const std::string& path : options.targets.programs) {
    const process::Chooser chooser({.programs = {path}});
    const auto runs_it = [&](Pid pid) { return chooser.judge(pid).is_chosen(); };
    if (std::ranges::any_of(chooser.find_candidates(), runs_it)) continue;
    if (process::file_at(path) == process::FileKey{}) {
      notes_.add(fmt::format("there is no {} yet, unless it is in a container", path));
      continue;
    }
    if (!options.search.modules.empty()) continue;
    // Its functions' module is then named as a process would name it.
    std::error_code gone;
    const std::string real_path = std::filesystem::canonical(path, gone);
    Result<ProcessPlan> plan = planner.plan(gone ? path : real_path);
    const bool needs_match = !options.bpf.follow_children && !options.kernel_events.stands_alone;
    if (plan && needs_match && !plan->files.front().plan->has_functions())
      plan = Failure(planner.explain_no_match(path));
    if (!plan && !options.remote) return Failure(plan.error());
    for (const std::string& note : plan ? plan->notes : std::vector{plan.error().message})
      notes_.add(note);
    if (!plan) continue;
    planned_ahead_ += std::ranges::count_if(plan->files.front().plan->functions,
                                            [](auto& function) { return function.reason.empty(); });
  }
  return {};
}

Result<> Controller::review_first_plans() {
  for (const auto& [pid, error] : tracker_->take_failures()) {
    const bool is_child = std::ranges::count(asked_for_, pid) == 0;
    if (is_child && error.system_error == ESRCH) continue;
    if (!first_failure_) first_failure_ = error;
    if (!is_child &&
        (asked_for_.size() == 1 || std::ranges::count(shared_.options.targets.pids, pid) > 0))
      return Failure(error);
    notes_.add(fmt::format("process {} is left out: {}", pid, error.message));
  }
  if (!tracker_->targets().empty()) return {};
  if (watcher_) {
    const bool all_failed = first_failure_ && watcher_->is_ready() && !shared_.options.remote;
    return all_failed ? Result<>(Failure(*first_failure_)) : Result<>();
  }
  return asked_for_.size() == 1
             ? fail("the process has ended before its probes were in place")
             : fail("none of the processes can be traced: name one with -p to see why");
}

bool Controller::is_ready() const {
  return std::ranges::all_of(
             tracker_->targets(),
             [](auto& entry) { return entry.second.plan != nullptr || entry.second.is_light; }) &&
         (!watcher_ || watcher_->is_ready()) && governor_->has_settled();
}

std::size_t Controller::traced_count() const {
  return attachments_->table().functions().size() - attachments_->count_of(FunctionState::off);
}

std::pair<std::size_t, std::size_t> Controller::progress() const {
  return {traced_count() - attachments_->count_of(FunctionState::waiting), traced_count()};
}

bool Controller::may_match_later() const {
  const RunOptions& options = shared_.options;
  const auto* first = first_planned();
  return options.bpf.follow_children || first == nullptr || first->second.plan->awaits_module ||
         (watcher_ && (options.remote || !options.targets.has_names()));
}

const std::pair<const Pid, Target>* Controller::first_planned() const {
  for (const auto& entry : tracker_->targets()) {
    if (entry.second.plan) return &entry;
  }
  return nullptr;
}

Error Controller::explain_nothing() {
  const auto& [pid, target] = *first_planned();
  for (const MappedPlan& mapped : target.plan->files) {
    if (mapped.plan->skipped.empty()) continue;
    const trace::Skipped& first = mapped.plan->skipped.front();
    return {fmt::format("{} cannot be traced: {} (utrace list shows each match)", first.name,
                        first.reason)};
  }
  if (attachments_->table().functions().empty())
    return host_->planner().explain_no_match(host_->process(pid));
  return {fmt::format(
      "the kernel planted no probe in process {}: the file is mapped writable or shared, or an "
      "overlay has copied it up since the process began; restart the process",
      pid)};
}

Result<> Controller::begin() {
  const RunOptions& options = shared_.options;
  const bool stands_alone = options.kernel_events.stands_alone && options.search.include.empty() &&
                            options.search.lines.empty() && options.search.markers.empty();
  if (traced_count() == 0 && !may_match_later() && !stands_alone) return Failure(explain_nothing());
  const auto* first = first_planned();
  if (traced_count() == 0 && !stands_alone && watcher_ && first != nullptr &&
      !first->second.plan->awaits_module)
    notes_.add(explain_nothing().message);
  attachments_->set_progress(nullptr);
  if (watcher_ || may_match_later()) {
    host_->planner().set_nice(shared_.courtesy.later);
  } else if (attachments_->table().ids_in_use() <= kMostSitesOfQuickPlan) {
    host_->planner().set_nice(std::nullopt);
  }
  governor_->begin();
  atomically(shared_.programs.shared().enabled) = 1;
  header_ = new_run_header();
  attachments_->begin();
  if (shared_.events != nullptr) {
    shared_.events->activate();
    for (const auto& [pid, target] : tracker_->targets()) {
      for (trace::ThreadState& state : shared_.events->find_states(pid))
        shared_.mailbox.post(std::move(state));
    }
  }
  if (options.duration_ns) deadline_ns_ = host_->now_ns() + *options.duration_ns;
  if (!may_match_later()) review_stated_types();
  describe_run();
  return {};
}

// For when no more functions are expected.
void Controller::review_stated_types() {
  for (const std::string& statement : tracker_->unmatched_types()) {
    notes_.add(
        fmt::format("{} names no traced function that has code of its own; utrace list shows "
                    "their names",
                    statement));
  }
}

void Controller::describe_targets() {
  const RunOptions& options = shared_.options;
  const process::TargetChoice& choice = options.targets;
  for (const auto& [pid, target] : tracker_->targets()) header_.pids.push_back(pid);
  header_.command = shared_.command            ? options.command.words
                    : !header_.pids.empty()    ? host_->process(header_.pids.front()).command_line()
                    : !choice.programs.empty() ? choice.programs
                    : !choice.names.empty()    ? choice.names
                                               : choice.cgroups;
}

void Controller::describe_run() {
  const RunOptions& options = shared_.options;
  const auto& targets = tracker_->targets();
  describe_targets();
  header_.watched = options.kernel_events.watched;

  if (options.exit_probes == plan::ExitProbes::uretprobe) {
    notes_.add(
        "warning: with --exit-probes uretprobe, an exception, a panic, a backtrace or a "
        "fiber switch across a traced function can crash the target");
  }
  const std::size_t count = traced_count() + planned_ahead_ +
                            (shared_.events ? shared_.events->functions().traced.size() : 0);
  const std::string where = targets.size() == 1 ? fmt::format("process {}", header_.pids.front())
                                                : fmt::format("{} processes", targets.size());
  const std::string budget =
      options.max_overhead ? fmt::format(", overhead budget {:g}%", *options.max_overhead * 100)
                           : "";
  // Scripts wait for "utrace: tracing ".
  shared_.mailbox.post(trace::Note{
      fmt::format("tracing {} in {} ({}{}){}", counted(count, "function"), where,
                  counted(std::ranges::count(attachments_->steady_sites(), true), "probe"), budget,
                  targets.empty() ? "; waiting for one to start"
                  : count == 0 && !options.kernel_events.stands_alone
                      ? "; nothing matches yet, so waiting for a program or a library that does"
                      : ""),
      true});
}

// --- The loop.

// True if the budget must be looked at now.
bool Controller::on_alert(const record_header& alert) {
  switch (alert.kind) {
    case RECORD_FORK:
      children_->on_fork({alert.pid, alert.tid}, alert.detail, alert.time_ns);
      break;
    case RECORD_EXEC: children_->on_exec(alert.pid, alert.time_ns, alert.detail != 0); break;
    case RECORD_LEFT: tracker_->drop(alert.pid); break;
    case RECORD_STARTED:
    case RECORD_JOINED:
      if (watcher_) watcher_->on_joined(alert.detail, alert.link, alert.kind == RECORD_STARTED);
      break;
    case RECORD_CANDIDATE: watcher_->on_unheld_start(alert.detail, alert.link); break;
    case RECORD_OUTSIDER: children_->on_outsider(); break;
    case RECORD_THREAD_BRAKE: governor_->on_thread_brake(alert.detail); return true;
    default: return true;
  }
  return false;
}

bool Controller::handle_alerts() {
  kernel::RecordList alerts;
  alerts_->drain(alerts);
  bool brakes = false;
  for (const Bytes alert : alerts) brakes |= on_alert(*read_at<record_header>(alert, 0));
  return brakes;
}

// The order matters. A process's last forks are in the ring before it has ended, and a fork's alert
// is there before its child is held.
bool Controller::handle_events() {
  const std::vector<Pid> exited = host_->exited();
  const std::vector<HoldKeeper::Event> holds = host_->holds()->events().take();
  bool brakes = handle_alerts();
  for (const HoldKeeper::Event& event : holds) {
    std::visit(Overloaded{[&](const Hold& hold) { on_hold(hold); },
                          [&](const Reaped& reaped) { on_reaped(reaped); }},
               event);
  }
  for (const Pid pid : exited) {
    if (tracker_->targets().contains(pid) && host_->has_exited(pid)) tracker_->on_exit(pid);
  }
  for (PlanWorker::Done& result : host_->planner().results().take()) {
    if (auto* edits = std::get_if<EditsDone>(&result)) {
      for (const plan::SharedPlan& plan : edits->shared_plans) attachments_->replace_shared(plan);
      tracker_->on_edited(edits->serial, std::move(edits->callees));
      continue;
    }
    auto& done = std::get<PlanDone>(result);
    // Before its thread goes on, as the first system calls of a Go program have goroutines too.
    for (const MappedPlan& mapped : done.plan ? done.plan->files : std::vector<MappedPlan>()) {
      const auto& go = mapped.plan->file->go;
      if (go && shared_.events != nullptr) shared_.events->expect_go(*go);
    }
    // A large plan takes 0.1 s to install. With no probe in place, nothing is urgent meanwhile.
    const bool can_wait = !attachments_->has_begun() && attachments_->linked_sites() == 0;
    process::at_nice(can_wait ? shared_.courtesy.for_chores() : std::nullopt,
                     [&] { tracker_->on_planned(done.pid, done.serial, std::move(done.plan)); });
    brakes = true;
  }
  return brakes;
}

void Controller::on_hold(const Hold& hold) {
  const bool needs_judging =
      hold.kind == Hold::Kind::started || (hold.kind == Hold::Kind::executed && leaves_at_exec_);
  needs_judging ? watcher_->on_start(hold) : tracker_->on_hold(hold);
}

void Controller::on_reaped(const Reaped& reaped) {
  if (shared_.command && shared_.command->pid() == reaped.pid)
    shared_.command->reaped(reaped.wait_status);
}

void Controller::heed_suspension() {
  shared_state& shared = shared_.programs.shared();
  const std::size_t unread = attachments_->has_begun() ? shared_.mailbox.backlog() : 0;
  if (const auto since_ns = guard_ ? guard_->take_interruption() : std::nullopt) {
    decode::Mailbox& mailbox = shared_.mailbox;
    mailbox.backdate(*since_ns - mailbox.clock().offset_ns(), [&] { attachments_->suspend(); });
    if (watcher_) {
      attachments_->mark_all_sampled();
      watcher_->unshare_all();
      watcher_->search_again(false);
    }
    if (attachments_->has_begun()) {
      notes_.add(
          "utrace was suspended, and took its probes out meanwhile: counts are marked sampled");
    }
    atomically(shared.enabled) = attachments_->has_begun();
    atomically(shared.holding) = 1;
  } else if (unread >= kMostUnreadMessages && !attachments_->is_suspended()) {
    attachments_->suspend();
    notes_.add(
        "nothing read the output for a long time, so utrace took its probes out meanwhile: counts "
        "are marked sampled");
  }
  if (attachments_->is_suspended() && unread < kMostUnreadMessages / 2) attachments_->resume();
}

void Controller::review_skipped_runs() {
  const std::uint64_t missed =
      shared_.programs.skipped_runs() + atomically(shared_.programs.shared().missed_alerts);
  if (std::exchange(missed_alerts_, missed) == missed) return;
  tracker_->replan_all();
  if (watcher_) watcher_->search_again(false);
}

Result<bool> Controller::step(std::span<const int> also) {
  std::vector<pollfd> watched;
  for (const int fd : {shared_.programs.alerts_ring(), host_->exits_fd(),
                       host_->holds()->events().fd(), host_->planner().results().fd()})
    watched.push_back({fd, POLLIN, 0});
  for (const int fd : also) watched.push_back({fd, POLLIN, 0});
  atomically(shared_.programs.shared().forks_can_wait) = children_->forks_can_wait();
  atomically(shared_.programs.shared().execs_can_wait) = children_->execs_can_wait();
  const std::uint64_t wake_ns =
      std::min({governor_->due_ns(), tracker_->due_ns(), children_->due_ns(),
                watcher_ ? watcher_->due_ns() : deadline_ns_, deadline_ns_});
  const std::uint64_t sleep_ns = wake_ns - std::min(wake_ns, host_->now_ns());
  const timespec sleep{static_cast<time_t>(sleep_ns / kSecond),
                       static_cast<long>(sleep_ns % kSecond)};
  ppoll(watched.data(), watched.size(), &sleep, nullptr);

  heed_suspension();
  const bool brakes = handle_events();
  if (!attachments_->has_begun()) UTRACE_TRY(review_first_plans());
  const std::uint64_t now_ns = host_->now_ns();
  const bool have_ended = !watcher_ && tracker_->targets().empty() && !children_->has_followed();
  if (have_ended || now_ns >= deadline_ns_) return false;
  if (brakes || now_ns >= governor_->due_ns()) UTRACE_TRY(governor_->step());
  children_->tend();
  tracker_->tend();
  const std::shared_ptr<Remote>& remote = shared_.options.remote;
  if (watcher_ && remote && remote->take_reconsideration()) watcher_->search_again(true);
  if (watcher_) watcher_->tend();
  if (remote) remote->set_process_count(tracker_->targets().size());
  if (now_ns >= next_review_ns_) {
    next_review_ns_ = now_ns + kSecond;
    review_skipped_runs();
  }
  return true;
}

void Controller::stop() {
  if (std::exchange(stopped_, true) || !governor_) return;
  const bool had_begun = attachments_->has_begun();
  atomically(shared_.programs.shared().enabled) = 0;
  const std::uint64_t end_ns = host_->now_ns();
  governor_->measure();
  if (had_begun) tracker_->review_at_end();
  if (had_begun && watcher_) {
    handle_alerts();
    review_skipped_runs();
    watcher_->review_at_end();
  }
  const bool found_nothing = attachments_->table().functions().empty();
  // No hook holds a thread any more, so where code may come or move, the probes cannot linger.
  const bool code_may_change =
      shared_.command || shared_.options.follows_forks() || !shared_.options.search.modules.empty();
  const std::uint64_t detach_ns = code_may_change ? 0 : governor_->time_to_detach_ns();
  detaches_slowly_ = detach_ns > kQuickDetachNs;
  if (!detaches_slowly_) attachments_->close_all();
  if (detach_ns > kSecond) {
    notes_.add(fmt::format(
        "the target is busy, so the probes take about {} s to come out within the overhead budget",
        (detach_ns + kSecond / 2) / kSecond));
  }
  for (const HoldKeeper::Event& event : host_->stop_holding()) {
    if (const auto* reaped = std::get_if<Reaped>(&event)) on_reaped(*reaped);
    const auto* hold = std::get_if<Hold>(&event);
    if (hold != nullptr && had_begun && watcher_) watcher_->review_unhandled(*hold, end_ns);
  }
  if (callees_done_) std::exchange(callees_done_, nullptr)(fail("the trace has ended"));
  if (!had_begun) return;
  review_stated_types();
  if (found_nothing && !shared_.options.kernel_events.stands_alone) {
    notes_.add(watcher_ && attachments_->table().modules().empty()
                   ? "no process matched while utrace ran"
                   : "no program or library that was loaded had a matching function");
  }
  if (shared_.events != nullptr && !shared_.events->functions().kprobes.empty()) {
    notes_.add(
        "-K used kprobes, as this kernel refuses fentry programs. They miss some returns while "
        "many threads of the machine are in one function, and those calls end as lost");
  }
  if (const std::uint64_t skipped = shared_.events ? shared_.events->skipped_runs() : 0) {
    notes_.add(fmt::format(
        "the kernel did not run utrace's programs for {} on this machine, as it was busy with them "
        "already: some of the target's system calls or kernel functions may be missing",
        counted(skipped, "event")));
  }
}

std::optional<int> Controller::detach_some() {
  if (stopped_ && watcher_ && !watcher_->finish()) return kLeasePollMs;
  if (!detaches_slowly_) return std::nullopt;
  detaches_slowly_ = governor_->detach_some();
  if (!detaches_slowly_) attachments_->close_all();
  const std::uint64_t now_ns = host_->now_ns();
  return (std::max(governor_->due_ns(), now_ns) - now_ns + kMillisecond - 1) / kMillisecond;
}

// --- Requests from the decoder and the views.

void Controller::stop_probing_callers(std::vector<FunctionId> ids) {
  std::erase_if(ids, [&](FunctionId id) {
    return !attachments_->table().functions().contains(id) || !losing_callers_.insert(id).second;
  });
  std::vector<std::string> notes;
  notes.reserve(ids.size());
  for (const FunctionId id : ids) {
    notes.push_back(fmt::format(
        "{} was called from code that utrace did not know of: its calls until now may end as lost "
        "(--exit-probes inside avoids that)",
        attachments_->table().functions().at(id)->name));
  }
  const auto done = [this, ids, notes](const std::vector<FunctionId>&) {
    for (const FunctionId id : ids) losing_callers_.erase(id);
    for (const std::string& note : notes) notes_.add(note);
  };
  stopped_ ? done({}) : tracker_->edit(PlanEdit::Kind::stop_probing_callers, ids, done);
}

void Controller::probe_more(FunctionId beside, trace::ProbeControl::More more,
                            const std::vector<std::uint64_t>& addresses, Added done) {
  if (stopped_) return done(fail("the trace has ended"));
  callees_done_ = std::move(done);
  const auto turn_on = [this](std::vector<FunctionId> ids) {
    std::erase_if(ids, [&](FunctionId id) {
      return attachments_->table().functions().at(id)->state != FunctionState::off;
    });
    attachments_->set_state(ids, FunctionState::on);
    std::exchange(callees_done_, nullptr)(ids);
  };
  using enum PlanEdit::Kind;
  constexpr std::array kKinds = {add_entries, add_functions, add_callees};
  tracker_->edit(kKinds.at(static_cast<std::size_t>(more)), {&beside, 1}, turn_on, addresses);
}

void Controller::unprobe(std::vector<FunctionId> ids) {
  if (stopped_) return;
  std::erase_if(ids,
                [&](FunctionId id) { return !attachments_->table().functions().contains(id); });
  attachments_->set_state(ids, FunctionState::off);
}

void Controller::probe_callees(FunctionId caller, Changed done) {
  probe_more(caller, trace::ProbeControl::More::callees, {},
             [this, caller, done = std::move(done)](const auto& ids) {
               if (!ids) return done(Failure(ids.error()));
               callees_[caller].insert(callees_[caller].end(), ids->begin(), ids->end());
               done(ids->size());
             });
}

void Controller::unprobe_callees(FunctionId caller, const Changed& done) {
  if (stopped_) return done(fail("the trace has ended"));
  const std::vector<FunctionId> ids = std::exchange(callees_[caller], {});
  attachments_->set_state(ids, FunctionState::off);
  done(ids.size());
}

}  // namespace utrace::live
