#pragma once

#include <map>

#include "live/budget/allowance.h"
#include "live/budget/hit_meter.h"
#include "live/budget/own_work.h"
#include "live/targets/tracker.h"

namespace utrace::live {

// Charges every cost to the process that paid it, and to all targets together: a child that lives
// for a millisecond would never use up a credit of its own.
class Ledgers {
 public:
  Ledgers(const Host& host, const Tracker& tracker, shared_state& shared, double limit)
      : host_(host), tracker_(tracker), shared_(shared), limit_(limit), all_(limit) {}

  // What no account of the kernel's has counted.
  struct Costs {
    HitMeter::Reading hits;
    std::uint64_t kernel_events_ns = 0;
    std::uint64_t switching_ns = 0;     // for each CPU of a target's, as sites went in or out
    std::uint64_t switch_waits_ns = 0;  // of threads in probes, and of forks
    std::uint64_t births_ns = 0;        // what forks and execs cost with any number of sites
    // Whether children that trap without running a program may have had breakpoints meanwhile.
    bool children_are_unseen = false;
    bool has_sites_to_switch = false;
  };
  // For all targets, since the last call.
  struct Period {
    std::uint64_t wall_ns = 0;
    std::uint64_t cpu_ns = 0;
    std::uint64_t time_ns = 0;  // see Allowance::spend
    std::uint64_t cost_ns = 0;
    std::uint64_t switching_ns = 0;  // these two are parts of that
    std::uint64_t held_ns = 0;
    std::uint64_t own_work_ns = 0;         // this is not: see OwnWork
    std::uint64_t unseen_children_ns = 0;  // their CPU time, of which any part may be traps
    std::uint64_t earlier_cpu_ns = 0;      // of periods in which a quiet process was not looked at
  };
  Period book(const Costs& costs);

  // The least of any process.
  double fullness() const;
  double parallelism() const { return all_.allowance.parallelism(); }
  double busy_share() const { return all_.allowance.busy_share(); }
  double rivals_per_cpu() const { return own_work_.rivals_per_cpu(); }
  bool has_idle_cpu() const { return own_work_.taken_share() < 0.5; }

  // The window is the time since the steady costs last fitted, or since the last pause.
  void restart_window();
  struct Window {
    std::uint64_t time_ns = 0;
    std::uint64_t cpu_ns = 0;
    std::uint64_t steady_ns = 0;
  };
  const Window& window() const { return all_.window; }
  // How much of the window's steady costs must go, for those above this part of the limit to fit.
  // With `only_spent`, a process that still has credit does not count.
  std::uint64_t excess_ns(double part, bool only_spent) const;

  // The kernel wakes the control side once a process has used up its credit, or `most_ns` more.
  void set_brakes(std::optional<std::uint64_t> most_ns);

 private:
  struct Ledger {
    explicit Ledger(double limit) : allowance(limit) {}
    Allowance allowance;
    Window window;
    // The counts at the last booking.
    account counted{};
    std::uint64_t cpu_ns = 0;
    std::uint64_t booked_ns = 0;
  };

  void book_one(Pid pid, AccountId id, const Costs& costs, Period& all);
  account read_account(AccountId id) const;
  std::uint64_t excess_of(const Ledger& ledger, double part, bool only_spent) const;

  const Host& host_;
  const Tracker& tracker_;
  shared_state& shared_;
  double limit_;
  std::uint64_t booked_ns_ = host_.now_ns();
  std::uint64_t held_ns_ = 0;
  OwnWork own_work_{host_, limit_};
  Ledger all_;
  // A shared program has one too, with no pid, for its processes that are too young for their own.
  std::map<std::pair<Pid, AccountId>, Ledger> processes_;
};

}  // namespace utrace::live
