#pragma once

// How much of a CPU one of utrace's threads gets, when others want it too.

#include <sys/resource.h>

#include <cstdint>
#include <optional>

namespace utrace::process {

unsigned cpu_count();
// Of all of utrace's threads.
std::uint64_t own_cpu_time_ns();

// The machine's other threads that run or wait to run at this moment, for each CPU.
double rivals_per_cpu(unsigned cpus);

// The nice value with which a thread gets about this share of a CPU, among so many ordinary ones.
int nice_for_share(double share, double rivals);

// With `gives_way`, a thread that wakes up takes the CPU from the caller at once, on Linux 6.12 and
// later. Else a server and its client would each wait for milliseconds.
void set_own_nice(int nice, bool gives_way);

// Does the work at this nice value, if there is one. The caller must be allowed to go back.
auto at_nice(std::optional<int> nice, const auto& work) {
  const int before = getpriority(PRIO_PROCESS, 0);
  if (nice) set_own_nice(*nice, *nice > 0);
  auto result = work();
  if (nice) set_own_nice(before, false);
  return result;
}

}  // namespace utrace::process
