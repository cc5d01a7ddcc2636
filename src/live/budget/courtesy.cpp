#include "live/budget/courtesy.h"

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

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

bool has_idle_cpu() {
  constexpr std::uint64_t kLookNs = 50 * kMillisecond;
  const std::uint64_t before_ns = process::idle_time_ns();
  std::this_thread::sleep_for(std::chrono::nanoseconds(kLookNs));
  return process::idle_time_ns() > before_ns + kLookNs * 0.7;
}

}  // namespace

std::uint64_t Rests::after_part(std::uint64_t now_ns, std::uint64_t cpu_ns) {
  const double due_ns = (cpu_ns - std::exchange(cpu_ns_, cpu_ns)) / share_;
  const auto rest_ns =
      static_cast<std::uint64_t>(began_ns_ ? std::max(due_ns - (now_ns - *began_ns_), 0.0) : 0);
  began_ns_ = now_ns + rest_ns;
  return rest_ns;
}

void Rests::take() {
  constexpr std::uint64_t kLeastPartNs = 4 * kMillisecond;
  const std::uint64_t cpu_ns = process::thread_cpu_time_ns();
  if (began_ns_ && cpu_ns < cpu_ns_ + kLeastPartNs) return;
  std::this_thread::sleep_for(std::chrono::nanoseconds(after_part(monotonic_ns(), cpu_ns)));
}

Courtesy choose_courtesy(std::span<const process::Process> targets, std::optional<double> limit) {
  if (getpriority(PRIO_PROCESS, 0) != PRIO_MIN) return {};
  const unsigned cpus = process::cpu_count();
  const double rivals = process::rivals_per_cpu(cpus);
  const int equal = process::nice_for_share(kEqualShare, rivals);
  if (!limit || rivals == 0 || targets.empty() || !are_busy(targets)) return {equal, equal};
  const double share = std::clamp(*limit * kSpendingPart * cpus, kLeastShare, kEqualShare);
  return {process::nice_for_share(share, rivals), equal,
          has_idle_cpu() ? std::nullopt : std::optional(share)};
}

}  // namespace utrace::live
