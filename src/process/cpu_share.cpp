#include "process/cpu_share.h"

#include <algorithm>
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

double rivals_per_cpu() {
  std::istringstream fields(read_file("/proc/loadavg").value_or(""));
  double average = 0;
  double runnable = 0;
  fields >> average >> average >> average >> runnable;
  return std::max(runnable - 1, 0.0) / cpu_count();
}

int nice_for_share(double share, double rivals) {
  constexpr double kWeightOfStep = 1.25;
  const double weight = std::max(rivals, 1.0) * share / (1 - share);
  return std::clamp<int>(std::lround(-std::log(weight) / std::log(kWeightOfStep)), PRIO_MIN,
                         PRIO_MAX - 1);
}

}  // namespace utrace::process
