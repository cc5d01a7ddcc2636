#include "kernel/link_closer.h"

#include <sched.h>

#include "process/own_threads.h"
#include "process/unpreempted.h"

namespace utrace::kernel {
namespace {
constexpr std::size_t kMaxClosingThreads = 256;
constexpr std::size_t kLinksWithoutSpareThreads = 96;
constexpr std::size_t kMostSpareThreads = 128;

// Each site takes one lock of the kernel's. Closes that fight for it across CPUs take three times
// as long as those that take turns on one.
void move_to(int cpu) {
  cpu_set_t only;
  CPU_ZERO(&only);
  CPU_SET(cpu, &only);
  sched_setaffinity(0, sizeof only, &only);
}

}  // namespace

LinkCloser::~LinkCloser() {
  {
    const std::lock_guard lock(mutex_);
    ending_ = true;
  }
  changed_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

// Without another thread a close only takes longer: on one of the others, or else on the caller's.
bool LinkCloser::add_thread() {
  auto thread = process::start_thread([this] { work(); });
  if (thread) threads_.push_back(std::move(*thread));
  return thread.has_value();
}

void LinkCloser::expect() {
  const std::lock_guard lock(mutex_);
  if (++expected_ > kLinksWithoutSpareThreads + threads_.size() &&
      threads_.size() < kMostSpareThreads)
    add_thread();
}

void LinkCloser::close(Fd link) {
  if (!link) return;
  std::unique_lock lock(mutex_);
  if (expected_ > 0) --expected_;
  if (unfinished_.empty()) cpu_ = sched_getcpu();
  const bool is_new_thread =
      unfinished_.size() >= threads_.size() && threads_.size() < kMaxClosingThreads && add_thread();
  if (threads_.empty()) return;
  unfinished_.insert(next_serial_);
  waiting_.emplace_back(next_serial_++, std::move(link));
  changed_.notify_one();
  lock.unlock();
  // The close is to run on this CPU, and the target traps until it has.
  if (is_new_thread || !run_ahead_ || process::RealTime::is_held()) sched_yield();
}

std::size_t LinkCloser::backlog() const {
  const std::lock_guard lock(mutex_);
  return unfinished_.size();
}

std::uint64_t LinkCloser::ticket() const {
  const std::lock_guard lock(mutex_);
  return next_serial_;
}

bool LinkCloser::has_closed(std::uint64_t ticket) const {
  const std::lock_guard lock(mutex_);
  return unfinished_.empty() || *unfinished_.begin() >= ticket;
}

void LinkCloser::work() {
  const process::RealTime priority;
  run_ahead_ = process::RealTime::is_held();
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return ending_ || !waiting_.empty(); });
    if (waiting_.empty()) return;
    auto [serial, link] = std::move(waiting_.front());
    waiting_.pop_front();
    const int cpu = cpu_;
    lock.unlock();
    move_to(cpu);
    announcer_.close(std::move(link), serial);
    lock.lock();
    unfinished_.erase(serial);
  }
}

}  // namespace utrace::kernel
