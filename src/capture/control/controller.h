#pragma once

#include "capture/control/families.h"
#include "capture/control/governor.h"
#include "capture/kernel/ring.h"

namespace utrace::capture {

// Owns the probes of a run from start to end. It lives on one thread, which never writes output, so
// the budget holds and a signal detaches even while the output is blocked.
class Controller {
 public:
  struct Shared {
    const CaptureOptions& options;
    BpfPrograms& programs;
    Mailbox& mailbox;
    CostGauges& gauges;
    KernelProbes* kernel;  // null unless the kernel's events were asked for
  };

  // Leaves the probes live, and a command still held.
  static Result<std::unique_ptr<Controller>> start(const Shared& shared, FunctionSearch search,
                                                   ValuePlanner values,
                                                   std::vector<Process> processes,
                                                   std::optional<Command>& command);
  // Detaches, and waits until the kernel has finished that.
  ~Controller();

  // By the kernel's clock: when all probes were live.
  std::uint64_t start_ns() const { return header_.start_ns - shared_.mailbox.clock().offset_ns(); }
  const trace::Header& header() const { return header_; }

  // Waits for something to do, or for one of `also` to be readable, and does it. False once the
  // targets have ended or the time is up.
  Result<bool> step(std::span<const int> also);
  // Turns the programs off and starts to detach.
  void stop();

  // For functions whose exits are in their callers, and that turned out to have another.
  Result<> stop_probing_callers(std::vector<FunctionId> ids);
  Result<std::size_t> probe_callees(FunctionId caller);
  Result<std::size_t> unprobe_callees(FunctionId caller);

 private:
  Controller(const Shared& shared, std::optional<Command>& command)
      : shared_(shared), command_(command) {}
  Result<> prepare(FunctionSearch search, ValuePlanner values);
  Result<> attach(std::vector<Process> processes);
  void start_kernel_events();
  void describe_run();
  void review_result_types();
  Result<> resume_after_suspension();

  Shared shared_;
  std::optional<Command>& command_;
  LinkCloser closer_;
  std::unique_ptr<SuspendGuard> guard_;
  std::optional<ProbeTable> table_;
  std::optional<Linker> linker_;
  std::optional<Probes> probes_;
  std::optional<Discovery> discovery_;
  std::optional<Families> families_;
  std::optional<Governor> governor_;
  std::optional<Ring> alerts_;
  std::map<FunctionId, std::vector<FunctionId>> callees_;  // probed at the user's request
  trace::Header header_;
  std::uint64_t deadline_ns_ = ~std::uint64_t{0};
  bool stopped_ = false;
};

}  // namespace utrace::capture
