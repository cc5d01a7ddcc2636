#include "process/cpu_share.h"

#include <algorithm>
#include <cmath>
#include <sstream>
#include <thread>

#include "base/file.h"
#include "base/units.h"

namespace utrace::process {
namespace {

std::uint64_t time_by(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return time.tv_sec * kSecond + time.tv_nsec;
}

}  // namespace

unsigned cpu_count() { return std::max(std::thread::hardware_concurrency(), 1U); }

std::uint64_t own_cpu_time_ns() { return time_by(CLOCK_PROCESS_CPUTIME_ID); }

std::uint64_t thread_cpu_time_ns() { return time_by(CLOCK_THREAD_CPUTIME_ID); }

std::uint64_t idle_time_ns() {
  std::istringstream fields(read_file("/proc/uptime").value_or(""));
  double seconds = 0;
  fields >> seconds >> seconds;
  return seconds * kSecond;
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

}  // namespace utrace::process
