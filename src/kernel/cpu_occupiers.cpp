#include "kernel/cpu_occupiers.h"

#include <pthread.h>
#include <unistd.h>

#include "base/units.h"
#include "process/own_threads.h"
#include "process/unpreempted.h"

namespace utrace::kernel {
namespace {

constexpr std::uint64_t kLongestGatheringNs = 500 * kMicrosecond;
constexpr std::uint64_t kLongestStayNs = 5 * kMillisecond;

}  // namespace

CpuOccupiers::~CpuOccupiers() {
  ending_ = true;
  ++summons_;
  summons_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

// They inherit the caller's real-time priority. The caller may be bound to one CPU, unlike the main
// thread.
void CpuOccupiers::start_threads() {
  cpu_set_t cpus;
  if (!process::RealTime::is_held() || sched_getaffinity(getpid(), sizeof cpus, &cpus) != 0) return;
  for (int left = CPU_COUNT(&cpus) - 1; left > 0; --left) {
    Result<std::thread> thread = process::start_thread([this] { work(); });
    if (!thread) return;
    pthread_setaffinity_np(thread->native_handle(), sizeof cpus, &cpus);
    threads_.push_back(std::move(*thread));
  }
}

void CpuOccupiers::occupy(const std::function<void()>& begin) {
  std::call_once(started_, [this] { start_threads(); });
  ++waiting_callers_;
  ++summons_;
  summons_.notify_all();
  const std::uint64_t deadline_ns = monotonic_ns() + kLongestGatheringNs;
  while (present_ < threads_.size() && monotonic_ns() < deadline_ns) continue;
  begin();
  --waiting_callers_;
}

void CpuOccupiers::work() {
  for (std::uint32_t answered = summons_; !ending_; answered = summons_) {
    ++present_;
    const std::uint64_t deadline_ns = monotonic_ns() + kLongestStayNs;
    while ((waiting_callers_ > 0 || are_needed_()) && monotonic_ns() < deadline_ns) continue;
    --present_;
    summons_.wait(answered);
  }
}

}  // namespace utrace::kernel
