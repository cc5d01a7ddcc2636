#include "live/fake_machine.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <csignal>

namespace utrace::live {
namespace {

constexpr std::uint64_t kSliceNs = 100 * kMicrosecond;

Failure shortage() { return system_failure(EMFILE, "cannot do that"); }

}  // namespace

MappedPlan FakeFile::plan(bool careful, bool is_program) {
  if (!planned)
    planned = std::make_shared<plan::PlannedFile>(plan::PlannedFile{std::to_string(key.inode)});
  if (plans[careful]) return {plans[careful], key, {}, 0, is_program};
  plan::FilePlan made{planned};
  made.programs.resize(2);
  for (plan::FunctionIndex index = 0; index < functions; ++index) {
    const std::uint64_t start = 16 * index;
    made.sites.push_back({.offset = start, .actions = {{plan::EnterAction{index}}}});
    made.sites.push_back({.offset = start + (careful ? 12 : 8),
                          .stepped = true,
                          .actions = {{plan::ExitRole{}, {}, 1}}});
    made.functions.push_back({.info = {.id = index, .name = fmt::format("{}.{}", key.inode, index)},
                              .uses = {{2 * index}, {2 * index + 1, plan::SiteRole::exit}}});
    if (jumpers.contains(index))
      made.functions.back().uses.push_back({1, plan::SiteRole::exit, true});
  }
  for (const plan::FunctionIndex index : with_many_exits) {
    for (int exit = 0; exit < 100; ++exit) {
      made.functions[index].uses.push_back(
          {static_cast<plan::SiteIndex>(made.sites.size()), plan::SiteRole::exit});
      made.sites.push_back({.offset = 8 * made.sites.size(), .actions = {{plan::ExitRole{}}}});
    }
  }
  plans[careful] = std::make_shared<plan::FilePlan>(std::move(made));
  return plan(careful, is_program);
}

class FakeMachine::FakeLink final : public KernelLink {
 public:
  FakeLink(FakeMachine& machine, std::vector<Probes::iterator> probes)
      : machine_(machine), probes_(std::move(probes)) {}
  ~FakeLink() override {
    machine_.closing_.push_back(std::move(probes_));
    ++machine_.closes_begun_;
  }

 private:
  FakeMachine& machine_;
  std::vector<Probes::iterator> probes_;
};

std::vector<FakeMachine::Probe> FakeMachine::probes_at(Pid pid, const FakeFile& file,
                                                       std::uint64_t offset) const {
  std::vector<Probe> found;
  for (auto [at, end] = probes_.equal_range(offset); at != end; ++at) {
    const Probe& probe = at->second;
    if (probe.file == file.planned.get() && (probe.pid == pid || probe.pid == 0))
      found.insert(found.begin(), probe);
  }
  return found;
}

std::uint64_t FakeMachine::count_hits(Pid pid, const Probe& probe, std::uint32_t count) {
  const SiteId site = probe.cookie % MAX_ACTIONS;
  const std::uint64_t cost_ns = std::uint64_t{count} * actions.at(site).cost_ns;
  shared_->hits[site] += count;
  Process& process = processes.at(pid);
  if (!brake) return cost_ns;
  account& payer =
      shared_->accounts[probe.pid == 0 ? process.role->account
                                       : probe.cookie >> COOKIE_ACCOUNT_SHIFT & (MAX_ACCOUNTS - 1)];
  if ((payer.spent_ns += cost_ns) >= payer.brake_at_ns) {
    payer.brake_at_ns = ~0ULL;
    alerts.push_back({.kind = RECORD_ACCOUNT_BRAKE});
  }
  auto& repaid_at_ns = process.cost.repaid_at_ns;
  repaid_at_ns = std::max<std::uint64_t>(repaid_at_ns, time_ns) + cost_ns * brake->repayment;
  if (repaid_at_ns - time_ns >= brake->credit_ns * brake->repayment) {
    repaid_at_ns -= brake->refund_ns * brake->repayment;
    alerts.push_back({.kind = RECORD_THREAD_BRAKE, .detail = site});
  }
  return cost_ns;
}

void FakeMachine::pass(std::uint64_t duration_ns) {
  while (duration_ns > 0) {
    const std::uint64_t slice_ns = std::min(duration_ns, kSliceNs);
    if (meanwhile) meanwhile(slice_ns);
    time_ns += slice_ns;
    idle_ns_ += slice_ns * idle_cpus;
    duration_ns -= slice_ns;
    for (std::uint64_t left = slice_ns / kSiteSwitchNs; left > 0 && !closing_.empty(); --left) {
      ++switched_sites;
      probes_.erase(closing_.front().back());
      closing_.front().pop_back();
      if (closing_.front().empty()) closing_.pop_front();
    }
  }
}

void FakeMachine::finish_closing() {
  for (const auto& link : std::exchange(closing_, {})) {
    for (const Probes::iterator probe : link) probes_.erase(probe);
  }
}

Result<> FakeMachine::set_actions(std::span<const std::uint32_t> ids,
                                  std::span<const site_action> given) {
  if (!ids.empty() && runs_short()) return shortage();
  for (const auto& [offset, probe] : probes_)
    EXPECT_EQ(std::ranges::count(ids, probe.cookie % MAX_ACTIONS), 0)
        << "a probe still has this id";
  for (std::size_t at = 0; at < ids.size(); ++at) actions[ids[at]] = given[at];
  return {};
}

Result<> FakeMachine::set_program(std::uint32_t id, const capture_program&) {
  if (runs_short()) return shortage();
  if (id < CAPTURE_CONCRETE_ID) programs.insert(id);
  return {};
}

Result<std::unique_ptr<KernelLink>> FakeMachine::link(const LinkOrder& order) {
  if (order.pid != 0 && has_exited(order.pid)) return system_failure(ESRCH, "cannot attach");
  if (runs_short()) return shortage();
  for (const std::uint64_t offset : order.offsets) {
    if (refused.contains({&order.file, offset})) return system_failure(ENOEXEC, "cannot attach");
  }
  std::vector<Probes::iterator> probes;
  for (std::size_t at = 0; at < order.offsets.size(); ++at) {
    probes.push_back(
        probes_.emplace(order.offsets[at], Probe{order.pid, &order.file, order.cookies[at]}));
    ++switched_sites;
    if (at % 16 == 15) pass(16 * kSiteSwitchNs);
  }
  return std::make_unique<FakeLink>(*this, std::move(probes));
}

Result<> FakeMachine::watch(Pid pid, AccountId account) {
  if (has_exited(pid)) return system_failure(ESRCH, "cannot open it");
  if (runs_short()) return shortage();
  watched.insert(pid);
  processes.at(pid).role = {TARGET_TRACED, 0, account};
  return {};
}

std::optional<process::ProcessStatus> FakeMachine::status(Pid pid) const {
  const bool catches = processes.at(pid).catches_profiling_signal;
  process::ProcessStatus status{.caught_signals = catches ? 1ULL << (SIGPROF - 1) : 0};
  status.threads = processes.at(pid).threads;
  return status;
}

bool FakeMachine::release(HoldId hold) {
  for (auto& [pid, process] : processes) {
    if (process.hold == hold) process.hold.reset();
  }
  return true;
}

FakeControl::FakeControl(FakeMachine& machine, const Settings& settings)
    : machine(machine),
      attachments(machine, mailbox, notes,
                  {{kFakeCosts, 0, 0, settings.watches},
                   settings.limit ? Linker::Sizing::small : Linker::Sizing::large,
                   settings.limit.has_value(),
                   settings.watches}),
      tracker(machine, machine, attachments, mailbox, notes,
              {.follow_children = settings.follow, .watches = settings.watches}),
      children(machine, tracker, attachments, mailbox, notes,
               {settings.follow, settings.limit.has_value()}),
      governor({machine, machine, attachments, tracker, children, mailbox, notes, gauges},
               settings.limit, !settings.limit) {
  if (settings.limit) machine.brake = thread_brake(*settings.limit);
}

bool FakeControl::answer_order() {
  if (machine.orders.empty()) return false;
  const auto next = std::move(machine.orders.front());
  machine.orders.pop_front();
  const auto* order = std::get_if<PlanOrder>(&next);
  if (order == nullptr) {
    const auto& [serial, edits] = std::get<1>(next);
    for (const auto& [pid, process] : machine.processes) {
      for (FakeFile* file : process.files) {
        for (const PlanEdit& edit : edits) {
          if (edit.file == file->planned && file->jumpers.erase(edit.function) > 0)
            file->plans = {};
        }
      }
    }
    tracker.on_edited(serial, {});
    return true;
  }
  const auto plan = [&]() -> Result<ProcessPlan> {
    if (machine.has_exited(order->pid)) return system_failure(ESRCH, "cannot read it");
    if (machine.runs_short()) return shortage();
    ProcessPlan made{.hazards = order->hazards};
    made.hazards.add(*machine.status(order->pid));
    for (FakeFile* file : machine.processes.at(order->pid).files)
      made.files.push_back(file->plan(!made.hazards.signal_handler.empty(), made.files.empty()));
    made.files.front().suits_all = !machine.processes.at(order->pid).has_patched_code;
    made.may_remap_code = machine.processes.at(order->pid).remaps_code;
    made.has_libraries = true;
    return made;
  };
  tracker.on_planned(order->pid, order->serial, plan());
  return true;
}

void FakeControl::step() {
  for (const record_header& alert : std::exchange(machine.alerts, {})) {
    if (alert.kind == RECORD_THREAD_BRAKE) governor.on_thread_brake(alert.detail);
  }
  EXPECT_TRUE(governor.step());
  children.tend();
  tracker.tend();
}

std::uint64_t FakeControl::due_ns() const {
  return std::min({governor.due_ns(), tracker.due_ns(), children.due_ns()});
}

void FakeControl::start(const std::vector<Pid>& pids) {
  for (const Pid pid : pids) EXPECT_TRUE(tracker.add(pid, true));
  while (tracker.is_planning() || !governor.has_settled()) {
    answer_order();
    machine.pass(kSliceNs);
    if (!machine.alerts.empty() || machine.time_ns >= due_ns()) step();
  }
  governor.begin();
  attachments.begin();
}

}  // namespace utrace::live
