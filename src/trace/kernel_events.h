#pragma once

// The events that tell why a call was slow. System calls and kernel functions need none of their
// own: they are entries and exits. Header::watched says what a source reports.

#include "trace/definitions.h"

namespace utrace::trace {

// The scheduler changed a thread's state.
struct ThreadState {
  enum class Kind : std::uint8_t {
    running,
    runnable,  // preempted or woken: it waits for a CPU
    asleep,
    uninterruptible,  // asleep and deaf to signals, as when it waits for a disk
    stopped,
  };
  std::uint64_t time_ns = 0;
  ThreadId thread;
  Kind kind = Kind::running;
  std::string system_call;  // that it is in, or empty; always empty while it runs
  bool found_so = false;    // it was in this state already when the watch began

  template <class Visit>
  void fields(Visit&& visit) {
    visit(time_ns, thread, kind, system_call, found_so);
  }
};

// A thread's perf counters at its next entry or exit. Only differences mean anything.
struct CounterReading {
  std::uint64_t time_ns = 0;
  ThreadId thread;
  std::vector<std::uint64_t> values;  // as Watched::counters names them; none if the read failed

  template <class Visit>
  void fields(Visit&& visit) {
    visit(time_ns, thread, values);
  }
};

enum class KernelSource : std::uint8_t { scheduler, system_calls, functions, counters };

// The overhead budget paused a source, or let it go on.
struct KernelCoverage {
  std::uint64_t time_ns = 0;
  KernelSource source = KernelSource::scheduler;
  bool on = true;

  template <class Visit>
  void fields(Visit&& visit) {
    visit(time_ns, source, on);
  }
};

// A value that --track follows. It is taken from the calls, so no source gives it.
struct TrackedValue {
  std::uint64_t time_ns = 0;
  ThreadId thread;
  std::string name;
  std::string number;  // as JSON spells it

  template <class Visit>
  void fields(Visit&& visit) {
    visit(time_ns, thread, name, number);
  }
};

}  // namespace utrace::trace
