#pragma once

#include <sched.h>

namespace utrace::process {

// While it lives, the calling thread has real-time priority, where that is allowed.
class RealTime {
 public:
  RealTime() {
    const sched_param urgent{.sched_priority = 1};
    is_raised_ =
        sched_getscheduler(0) == SCHED_OTHER && sched_setscheduler(0, SCHED_FIFO, &urgent) == 0;
  }
  RealTime(const RealTime&) = delete;
  ~RealTime() {
    const sched_param usual{};
    if (is_raised_) sched_setscheduler(0, SCHED_OTHER, &usual);
  }

  static bool is_held() { return sched_getscheduler(0) == SCHED_FIFO; }

 private:
  bool is_raised_ = false;
};

// For a short call that takes a lock of the target's, such as the one that its mmap needs. Were
// utrace preempted then, the target would wait too.
auto unpreempted(const auto& call) {
  const RealTime priority;
  return call();
}

}  // namespace utrace::process
