#include "live/budget/own_work.h"

#include <algorithm>
#include <utility>

#include "base/units.h"
#include "live/budget/allowance.h"

namespace utrace::live {
namespace {

constexpr double kWeightOfLook = 0.125;
// A server with one thread also waits when its clients or its database lose their CPU. Redis with a
// local client stops for either, and a thread that only computes for just its own.
constexpr double kCpusWaitedFor = 1.6;
constexpr double kMostOfEarnings = 0.75;
constexpr double kLongestBacklogNs = 500 * kMillisecond;
constexpr std::uint64_t kIdleLookNs = 200 * kMillisecond;
// While utrace itself runs for more of the time, the idle time says too little.
constexpr double kMostOwnShareOfLook = 0.7;

}  // namespace

// Where the others leave half a CPU idle, half of utrace's work fits into that.
void OwnWork::look_at_idle_time() {
  if (host_.now_ns() < last_look_.now_ns + kIdleLookNs) return;
  const Times before = std::exchange(last_look_, {host_.now_ns(), host_.idle_time_ns(), cpu_ns_});
  const double wall_ns = last_look_.now_ns - before.now_ns;
  const double own_ns = last_look_.cpu_ns - before.cpu_ns;
  const double idle_ns = last_look_.idle_ns - std::min(last_look_.idle_ns, before.idle_ns);
  if (own_ns <= wall_ns * kMostOwnShareOfLook)
    unspared_share_ = std::max(0.0, 1 - idle_ns / (wall_ns - own_ns));
}

OwnWork::Cost OwnWork::book(const Period& period) {
  const std::uint64_t now_cpu_ns = host_.own_cpu_time_ns();
  const std::uint64_t used_ns = now_cpu_ns - std::exchange(cpu_ns_, now_cpu_ns);
  if (period.is_quiet) {
    uncharged_ns_ = 0;
    return {};
  }
  rivals_per_cpu_ = host_.rivals_per_cpu();
  full_share_ += ((rivals_per_cpu_ >= 1 ? 1 : 0) - full_share_) * kWeightOfLook;
  look_at_idle_time();
  const double needed_cpus =
      std::max(period.busy_cpus, std::min(kCpusWaitedFor, 2 * period.busy_cpus));
  const double targets_share = std::min(1.0, needed_cpus / host_.cpu_count());
  const double lost_ns = used_ns * taken_share() * targets_share + period.fixed_ns;

  const double rate = limit_ * kSpendingPart * kMostOfEarnings * std::max(period.busy_cpus, 1.0);
  uncharged_ns_ = std::min(uncharged_ns_ + lost_ns, kLongestBacklogNs * rate);
  const double charged_ns = std::min(uncharged_ns_, period.wall_ns * rate);
  uncharged_ns_ -= charged_ns;
  return {static_cast<std::uint64_t>(lost_ns), static_cast<std::uint64_t>(charged_ns)};
}

}  // namespace utrace::live
