#pragma once

#include "kernel/suspend_guard.h"
#include "live/budget/courtesy.h"
#include "live/budget/governor.h"
#include "live/targets/linux_host.h"
#include "live/targets/linux_watch_host.h"
#include "live/targets/watcher.h"
#include "trace/source.h"

namespace utrace::live {

// Wires the control side to the real kernel, and takes it from the first plan to the detach. It
// lives on one thread, which neither plans nor writes output, so the budget holds and a signal
// detaches whatever else is slow.
class Controller {
 public:
  struct Shared {
    const RunOptions& options;
    kernel::BpfPrograms& programs;
    decode::Mailbox& mailbox;
    CostGauges& gauges;
    std::optional<process::Command>& command;
    kernel::EventProbes* events = nullptr;  // unless the kernel's events were asked for
    std::size_t kernel_calls = 0;           // they have the first function ids
    Courtesy courtesy;
  };

  // Starts to plan the processes' probes. Call `step` until `is_ready`, and then `begin`.
  static Result<std::unique_ptr<Controller>> create(const Shared& shared, ProcessPlanner planner,
                                                    std::vector<process::Process> processes);
  // Detaches, and waits until the kernel has finished that.
  ~Controller();

  // Waits for something to do, or for one of `also` to be readable, and does it. False once the
  // time is up, or the targets have ended and no more are watched for.
  Result<bool> step(std::span<const int> also);
  bool is_ready() const;
  // How many functions have had their turn to be attached, and how many there are.
  std::pair<std::size_t, std::size_t> progress() const;
  // From here on the hits count. A command is still held.
  Result<> begin();
  // Takes note of it if the probes have been out. `step` does that too.
  void heed_suspension();
  // Turns the programs off and starts to detach.
  void stop();
  // Goes on with that, and gives the milliseconds until it should be called again, if it should.
  std::optional<int> detach_some();

  // By the kernel's clock: when the trace began.
  std::uint64_t start_ns() const { return header_.start_ns - shared_.mailbox.clock().offset_ns(); }
  const trace::Header& header() const { return header_; }

  // For functions whose exits are in their callers, and that turned out to have another.
  void stop_probing_callers(std::vector<FunctionId> ids);
  // These call `done` with how many functions changed, perhaps from a later `step`.
  using Changed = std::function<void(Result<std::size_t>)>;
  void probe_callees(FunctionId caller, Changed done);
  void unprobe_callees(FunctionId caller, const Changed& done);
  // See trace::ProbeControl.
  using Added = std::function<void(Result<std::vector<FunctionId>>)>;
  void probe_more(FunctionId beside, trace::ProbeControl::More more,
                  const std::vector<std::uint64_t>& addresses, Added done);
  void unprobe(std::vector<FunctionId> ids);

 private:
  explicit Controller(const Shared& shared)
      : shared_(shared), notes_(shared.mailbox), closer_(shared.programs.announcing_program()) {}
  Result<> prepare(ProcessPlanner planner);
  Result<> plan_ahead(ProcessPlanner& planner);
  Result<> review_first_plans();
  std::size_t traced_count() const;
  bool may_match_later() const;
  const std::pair<const Pid, Target>* first_planned() const;
  Error explain_nothing();
  void describe_targets();
  void describe_run();
  void review_stated_types();
  void review_skipped_runs();
  bool handle_events();
  bool handle_alerts();
  bool on_alert(const record_header& alert);
  void on_hold(const Hold& hold);
  void on_reaped(const Reaped& reaped);

  Shared shared_;
  Notes notes_;
  kernel::LinkCloser closer_;
  std::unique_ptr<kernel::SuspendGuard> guard_;
  std::unique_ptr<ProbeKernel> kernel_;
  std::unique_ptr<LinuxHost> host_;
  std::optional<LinuxWatchHost> watch_host_;
  std::optional<Attachments> attachments_;
  std::optional<Tracker> tracker_;
  std::optional<Children> children_;
  std::optional<Watcher> watcher_;  // where processes are watched for
  std::optional<Governor> governor_;
  std::optional<kernel::Ring> alerts_;
  std::vector<Pid> asked_for_;                             // processes, at the start
  std::set<FunctionId> losing_callers_;                    // their new plans are on the way
  std::map<FunctionId, std::vector<FunctionId>> callees_;  // probed at the user's request
  Added callees_done_;
  trace::Header header_;
  std::uint64_t deadline_ns_ = ~std::uint64_t{0};
  std::uint64_t next_review_ns_ = 0;
  std::uint64_t missed_alerts_ = 0;
  std::size_t planned_ahead_ = 0;  // functions
  std::optional<Error> first_failure_;
  bool leaves_at_exec_ = false;
  bool stopped_ = false;
  bool detaches_slowly_ = false;
};

}  // namespace utrace::live
