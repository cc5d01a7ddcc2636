#pragma once

#include <optional>
#include <span>

#include "process/process.h"

namespace utrace::live {

// The nice values for utrace's long work: loading its BPF programs, and planning. Where no CPU is
// idle, that work takes its time from the targets. Both are empty where the priority was not
// raised.
struct Courtesy {
  std::optional<int> starting;
  std::optional<int> later;  // a target may then be waiting for the plan
  std::optional<double>
      share;  // of a CPU, for the start, where the targets are busy and none is idle

  // For the tens of milliseconds that an urgent thread spends on a large plan. At its own priority,
  // the target's threads on its CPU would wait for all of that.
  std::optional<int> for_chores() const { return share ? later : std::nullopt; }
};

// A nice value is not enough: the scheduler can give the thread a CPU to itself, and put a server
// and its client together on another. So where no CPU is idle, work also rests between its parts.
class Rests {
 public:
  explicit Rests(double share) : share_(share) {}

  // After a part of the work of one thread. Gives how long that thread should sleep.
  std::uint64_t after_part(std::uint64_t now_ns, std::uint64_t cpu_ns);
  // Does so for the calling thread.
  void take();

 private:
  double share_;
  std::optional<std::uint64_t> began_ns_;
  std::uint64_t cpu_ns_ = 0;
};

// Can take a moment, to see whether the targets are busy. `limit` is that of the overhead budget.
Courtesy choose_courtesy(std::span<const process::Process> targets, std::optional<double> limit);

}  // namespace utrace::live
