#pragma once

#include <array>
#include <optional>

#include "live/planning/process_plan.h"
#include "live/probes/probe_kernel.h"

namespace utrace::live {

using HoldId = std::uint64_t;

// A thread that stands still at a hook until it is released.
struct Hold {
  enum class Kind : std::uint8_t { loader, forked, executed, remap, protect, started };
  HoldId id = 0;
  Kind kind = Kind::loader;
  trace::ThreadId thread;
  Pid child = 0;  // of a fork: this stands still instead
  std::uint64_t since_ns = 0;
  std::array<std::uint64_t, 5> arguments{};  // of the hooked function, or see start_argument
  bool is_late = false;                      // at a start: it was not stopped before it had run
};

// All that the tracker and the governor ask of the machine's processes, so that a test can take the
// machine's place. Nothing here waits.
class Host {
 public:
  virtual ~Host() = default;

  // By the kernel's clock.
  virtual std::uint64_t now_ns() const = 0;
  // See process/cpu_share.h for these four.
  virtual unsigned cpu_count() const = 0;
  virtual std::uint64_t idle_time_ns() const = 0;
  virtual double rivals_per_cpu() const = 0;
  virtual std::uint64_t own_cpu_time_ns() const = 0;

  // Pins the process, and has the kernel report its forks, execs and end.
  virtual Result<> watch(Pid pid, AccountId account) = 0;
  virtual void forget(Pid pid) = 0;
  // These are for a process that is watched.
  virtual bool has_exited(Pid pid) const = 0;
  virtual std::optional<process::ProcessStatus> status(Pid pid) const = 0;
  virtual Pid living_thread(Pid pid) const = 0;
  virtual std::vector<trace::ThreadName> thread_names(Pid pid) const = 0;
  virtual std::uint64_t cpu_time_ns(Pid pid) const = 0;

  // Whether the kernel still reports on this child of a target. Without -f it stops at an exec.
  virtual bool has_child(Pid pid) const = 0;
  virtual void disown(Pid child) = 0;
  // Whether a process that is neither a target nor such a child may be running this program.
  virtual bool has_outsiders(const MappedPlan& program) const = 0;
  virtual bool was_overwritten(const MappedPlan& file) const = 0;

  // The answers come to Tracker::on_planned and Tracker::on_edited, in this order. An order may go
  // unanswered if a later one is for the same process.
  virtual void order_plan(PlanOrder order) = 0;
  virtual void order_edits(std::uint64_t serial, std::vector<PlanEdit> edits) = 0;

  // Whether a hold is to come, or has come, for this fork, or with no child for this exec.
  virtual bool is_escorted(trace::ThreadId thread, Pid child) const = 0;
  // False if the thread has already given up waiting.
  virtual bool release(HoldId hold) = 0;
  // Takes the breakpoints out of a copy of the file's code that this hold is about to put in place.
  // True if there is such a copy.
  virtual Result<bool> clean_copy(const Hold& hold, const MappedPlan& file) = 0;
};

}  // namespace utrace::live
