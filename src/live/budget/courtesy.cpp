#include "live/budget/courtesy.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "base/units.h"
#include "live/budget/allowance.h"
#include "process/cpu_share.h"

namespace utrace::live {
namespace {

constexpr double kEqualShare = 0.5;
// With less, the start would take too long.
constexpr double kLeastShare = 0.1;

bool are_busy(std::span<const process::Process> targets) {
  // A process's clock moves by ticks, which can be 10 ms apart.
  constexpr std::uint64_t kLookNs = 12 * kMillisecond;
  const auto cpu_time_ns = [&] {
    std::uint64_t sum_ns = 0;
    for (const process::Process& target : targets) sum_ns += target.cpu_time_ns();
    return sum_ns;
  };
  const std::uint64_t before_ns = cpu_time_ns();
  std::this_thread::sleep_for(std::chrono::nanoseconds(kLookNs));
  return cpu_time_ns() > before_ns + kLookNs / 4;
}

}  // namespace

Courtesy choose_courtesy(std::span<const process::Process> targets, std::optional<double> limit) {
  if (getpriority(PRIO_PROCESS, 0) != PRIO_MIN) return {};
  const unsigned cpus = process::cpu_count();
  const double rivals = process::rivals_per_cpu(cpus);
  double share = kEqualShare;
  if (limit && rivals > 0 && !targets.empty() && are_busy(targets)) {
    share = std::clamp(*limit * kSpendingPart * cpus, kLeastShare,
                       kEqualShare);
  }
  return {process::nice_for_share(share, rivals), process::nice_for_share(kEqualShare, rivals)};
}

}  // namespace utrace::live
