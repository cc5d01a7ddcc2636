#pragma once

#include <cstdint>

#include "kernel/bpf_programs.h"

namespace utrace::live {

// Parts of the limit. What is left over covers the estimate's error: PostgreSQL has lost up to 1.5
// times what was charged.
inline constexpr double kSpendingPart = 0.6;
// Of that, the functions that are always on may take this much before any is paused,
inline constexpr double kSteadyPart = 0.5;
// and this much afterwards, so that pausing does not flap. Bursts get what is left.
inline constexpr double kPartAfterPausing = 0.3;
inline constexpr double kPartAfterGivingBack = 0.25;
inline constexpr double kBurstPart = 0.25;

// What a peak may cost one thread before anything is paused: 6 ms at a limit of 10%. With the time
// that it takes to pause, no request is then more than about 15 ms late.
std::uint64_t credit_ns(double limit);
// The least cost from which it is fair to choose functions to pause.
std::uint64_t evidence_ns(double limit);
kernel::ThreadBrake thread_brake(double limit);

// What one process, or all together, may spend on probes: a credit that costs use up and that time
// brings back. Pure logic: time and costs are given to it.
class Allowance {
 public:
  // `limit` is a share of the target's time, above 0.
  explicit Allowance(double limit);

  // Gives the target's time in that stretch: its CPU time, or the elapsed time where that is more,
  // as a thread that mostly sleeps is delayed by its probes all the same.
  std::uint64_t spend(std::uint64_t wall_ns, std::uint64_t cpu_ns, std::uint64_t cost_ns);

  // 1 with all of the credit, and below 0 in debt.
  double fullness() const { return balance_ns_ / credit_ns_; }
  // Summed over the threads that run; 0 in debt.
  std::uint64_t left_ns() const;
  // The share of the elapsed time that it has lately been running for, up to 1.
  double busy_share() const;
  double parallelism() const;

 private:
  double limit_;
  double credit_ns_;
  double balance_ns_;
  // A process's clock moves by ticks, so a short stretch alone would mislead.
  double recent_wall_ns_ = 0;
  double recent_cpu_ns_ = 0;
};

}  // namespace utrace::live
