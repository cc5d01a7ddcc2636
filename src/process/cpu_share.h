#pragma once

// How much of a CPU one of utrace's threads gets, when others want it too.

#include <sys/resource.h>

#include <cstdint>
#include <optional>

namespace utrace::process {

unsigned cpu_count();
// Of all of utrace's threads.
std::uint64_t own_cpu_time_ns();
// Of the calling one. Unlike the elapsed time, this leaves out its waits and other threads' turns.
std::uint64_t thread_cpu_time_ns();

// Summed over the machine's CPUs. It moves by 10 ms, and leaves out their waits for a disk.
std::uint64_t idle_time_ns();
// The machine's other threads that run or wait to run at this moment, for each CPU.
double rivals_per_cpu(unsigned cpus);

// The nice value with which a thread gets about this share of a CPU, among so many ordinary ones.
int nice_for_share(double share, double rivals);

// Does the work at this nice value, if there is one. The caller must be allowed to go back.
auto at_nice(std::optional<int> nice, const auto& work) {
  struct Restorer {
    std::optional<int> before;
    ~Restorer() {
      if (before) setpriority(PRIO_PROCESS, 0, *before);
    }
  } const restorer{nice ? std::optional(getpriority(PRIO_PROCESS, 0)) : std::nullopt};
  if (nice) setpriority(PRIO_PROCESS, 0, *nice);
  return work();
}

}  // namespace utrace::process
