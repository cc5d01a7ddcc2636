#include "process/cpu_share.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <sstream>
#include <thread>

#include "base/file.h"
#include "base/units.h"

namespace utrace::process {

unsigned cpu_count() { return std::max(std::thread::hardware_concurrency(), 1U); }

std::uint64_t own_cpu_time_ns() {
  timespec used{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
  return used.tv_sec * kSecond + used.tv_nsec;
}

double rivals_per_cpu(unsigned cpus) {
  std::istringstream fields(read_file("/proc/loadavg").value_or(""));
  double average = 0;
  double runnable = 0;
  fields >> average >> average >> average >> runnable;
  return std::max(runnable - 1, 0.0) / cpus;
}

int nice_for_share(double share, double rivals) {
  constexpr double kWeightOfStep = 1.25;
  const double weight = std::max(rivals, 1.0) * share / (1 - share);
  return std::clamp<int>(std::lround(-std::log(weight) / std::log(kWeightOfStep)), PRIO_MIN,
                         PRIO_MAX - 1);
}

void set_own_nice(int nice, bool gives_way) {
  // The kernel's struct sched_attr. Debian 12's libc has neither it nor the call.
  const struct {
    std::uint32_t size;
    std::uint32_t policy;
    std::uint64_t flags;
    std::int32_t nice;
    std::uint32_t priority;
    std::uint64_t slice_ns;
    std::array<std::uint64_t, 2> unused;
  } attributes{sizeof attributes, SCHED_OTHER, 0, nice, 0, gives_way ? 100 * kMicrosecond : 0, {}};
  if (sched_getscheduler(0) == SCHED_OTHER) syscall(SYS_sched_setattr, 0, &attributes, 0);
}

}  // namespace utrace::process
