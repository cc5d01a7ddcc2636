#pragma once

#include <algorithm>

#include "live/targets/host.h"

namespace utrace::live {

// What the targets lose to utrace's own threads, on a machine that has no idle CPU for those.
class OwnWork {
 public:
  OwnWork(const Host& host, double limit) : host_(host), limit_(limit) {}

  struct Period {
    std::uint64_t wall_ns = 0;
    double busy_cpus = 0;   // the targets'
    bool is_quiet = false;  // so it is not worth a look at the machine
    // Other costs that no pause would end. Charged in full, they could keep all functions off.
    std::uint64_t fixed_ns = 0;
  };
  struct Cost {
    std::uint64_t lost_ns = 0;
    // That, spread over time so that it always leaves some credit for probes.
    std::uint64_t charged_ns = 0;
  };
  Cost book(const Period& period);

  // As of the last booking that was not quiet.
  double rivals_per_cpu() const { return rivals_per_cpu_; }
  // The part of utrace's CPU time that other threads would have used.
  double taken_share() const { return std::min(full_share_, unspared_share_); }

 private:
  void look_at_idle_time();

  const Host& host_;
  double limit_;
  std::uint64_t cpu_ns_ = host_.own_cpu_time_ns();
  double rivals_per_cpu_ = 0;
  // Each of these two can be too high: the kernel counts some threads as runnable for a while after
  // they have gone to sleep, and a CPU that waits for a disk is not counted as idle.
  double full_share_ = 0;  // of the recent bookings, that found every CPU wanted
  double unspared_share_ = 1;
  struct Times {
    std::uint64_t now_ns, idle_ns, cpu_ns;
  } last_look_{host_.now_ns(), host_.idle_time_ns(), cpu_ns_};
  double uncharged_ns_ = 0;
};

}  // namespace utrace::live
