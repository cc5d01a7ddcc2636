#include "live/budget/own_work.h"

#include <algorithm>
#include <utility>

#include "base/units.h"
#include "live/budget/allowance.h"

namespace utrace::live {
namespace {

constexpr double kWeightOfLook = 0.125;
// A server also waits when its clients or its database lose their CPU.
constexpr double kCpusWaitedFor = 2;
constexpr double kMostOfEarnings = 0.75;
constexpr double kLongestBacklogNs = 500 * kMillisecond;

}  // namespace

OwnWork::Cost OwnWork::book(const Period& period) {
  const std::uint64_t now_cpu_ns = host_.own_cpu_time_ns();
  const std::uint64_t used_ns = now_cpu_ns - std::exchange(cpu_ns_, now_cpu_ns);
  if (period.is_quiet) {
    uncharged_ns_ = 0;
    return {};
  }
  rivals_per_cpu_ = host_.rivals_per_cpu();
  full_share_ += ((rivals_per_cpu_ >= 1 ? 1 : 0) - full_share_) * kWeightOfLook;
  const double taken_ns = used_ns * full_share_;
  const double targets_share = std::min(1.0, kCpusWaitedFor * period.busy_cpus / host_.cpu_count());
  const double lost_ns = std::max(0.0, taken_ns * targets_share - period.switching_ns);

  const double rate = limit_ * kSpendingPart * kMostOfEarnings * std::max(period.busy_cpus, 1.0);
  uncharged_ns_ = std::min(uncharged_ns_ + lost_ns, kLongestBacklogNs * rate);
  const double charged_ns = std::min(uncharged_ns_, period.wall_ns * rate);
  uncharged_ns_ -= charged_ns;
  return {static_cast<std::uint64_t>(lost_ns), static_cast<std::uint64_t>(charged_ns)};
}

}  // namespace utrace::live
