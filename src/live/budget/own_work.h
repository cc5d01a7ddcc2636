#pragma once

#include "live/targets/host.h"

namespace utrace::live {

// What the targets lose to utrace's own threads, on a machine that has no idle CPU for those.
class OwnWork {
 public:
  OwnWork(const Host& host, double limit) : host_(host), limit_(limit) {}

  struct Period {
    std::uint64_t wall_ns = 0;
    double busy_cpus = 0;            // the targets'
    std::uint64_t switching_ns = 0;  // own work that is charged already
    bool is_quiet = false;           // so it is not worth a look at the machine
  };
  struct Cost {
    std::uint64_t lost_ns = 0;
    // That, spread over time so that it always leaves some credit for probes.
    std::uint64_t charged_ns = 0;
  };
  Cost book(const Period& period);

  // As of the last booking that was not quiet.
  double rivals_per_cpu() const { return rivals_per_cpu_; }

 private:
  const Host& host_;
  double limit_;
  std::uint64_t cpu_ns_ = host_.own_cpu_time_ns();
  double rivals_per_cpu_ = 0;
  double full_share_ = 0;  // of the recent bookings, that found every CPU wanted
  double uncharged_ns_ = 0;
};

}  // namespace utrace::live
