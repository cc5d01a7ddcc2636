#pragma once

#include <map>

#include "live/planning/plan_worker.h"
#include "live/targets/hold_keeper.h"
#include "process/cpu_share.h"

namespace utrace::live {

class LinuxHost final : public Host {
 public:
  static Result<std::unique_ptr<LinuxHost>> create(kernel::BpfPrograms& programs,
                                                   ProcessPlanner planner,
                                                   std::optional<std::uint64_t> hold_limit_ns);

  // `watch` then takes this one, and not whichever has its id by that time.
  void pin(process::Process process);
  const process::Process& process(Pid pid) const { return *processes_.at(pid); }
  PlanWorker& planner() { return *planner_; }
  // Null after `stop_holding`.
  HoldKeeper* holds() { return holds_.get(); }
  // Lets every thread go, and gives the events that had not been taken.
  std::vector<HoldKeeper::Event> stop_holding();
  // Readable while some watched process has ended.
  int exits_fd() const { return exits_.get(); }
  std::vector<Pid> exited() const;

  std::uint64_t now_ns() const override { return clock_.now_ns(); }
  Result<> watch(Pid pid, AccountId account) override;
  void forget(Pid pid) override;
  bool has_exited(Pid pid) const override { return process(pid).has_exited(); }
  std::optional<process::ProcessStatus> status(Pid pid) const override;
  Pid living_thread(Pid pid) const override { return process(pid).living_thread(); }
  std::vector<trace::ThreadName> thread_names(Pid pid) const override;
  unsigned cpu_count() const override { return cpu_count_; }
  std::uint64_t idle_time_ns() const override { return process::idle_time_ns(); }
  double rivals_per_cpu() const override { return process::rivals_per_cpu(cpu_count_); }
  std::uint64_t own_cpu_time_ns() const override { return process::own_cpu_time_ns(); }
  std::uint64_t cpu_time_ns(Pid pid) const override { return process(pid).cpu_time_ns(); }
  bool has_child(Pid pid) const override { return programs_.has_target(pid); }
  void disown(Pid child) override {
    programs_.book_inheritor(child);
    programs_.remove_target(child);
  }
  bool has_outsiders(const MappedPlan& program) const override;
  bool was_overwritten(const MappedPlan& file) const override;
  void order_plan(PlanOrder order) override;
  void order_edits(std::uint64_t serial, std::vector<PlanEdit> edits) override;
  bool is_escorted(trace::ThreadId thread, Pid child) const override;
  bool release(HoldId hold) override { return holds_ && holds_->release(hold); }
  Result<bool> clean_copy(const Hold& hold, const MappedPlan& file) override;

 private:
  LinuxHost(kernel::BpfPrograms& programs, Fd exits)
      : programs_(programs), exits_(std::move(exits)) {}

  kernel::BpfPrograms& programs_;
  process::KernelClock clock_;
  Fd exits_;
  unsigned cpu_count_ = process::cpu_count();
  std::map<Pid, std::shared_ptr<const process::Process>> processes_;
  std::unique_ptr<PlanWorker> planner_;
  std::unique_ptr<HoldKeeper> holds_;
};

}  // namespace utrace::live
