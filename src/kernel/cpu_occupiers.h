#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace utrace::kernel {

// Real-time threads that keep all others off the CPUs for a moment. They start at the first use.
class CpuOccupiers {
 public:
  explicit CpuOccupiers(std::function<bool()> are_needed) : are_needed_(std::move(are_needed)) {}
  ~CpuOccupiers();

  // Takes every CPU but the caller's, and then calls `begin`. They are given back once `are_needed`
  // is false, and within milliseconds whatever it says. Without CAP_SYS_NICE none is taken.
  void occupy(const std::function<void()>& begin);

 private:
  void start_threads();
  void work();

  std::function<bool()> are_needed_;
  std::once_flag started_;
  std::vector<std::thread> threads_;
  std::atomic<std::uint32_t> summons_ = 0;
  std::atomic<std::uint32_t> waiting_callers_ = 0;
  std::atomic<std::uint32_t> present_ = 0;
  std::atomic<bool> ending_ = false;
};

}  // namespace utrace::kernel
