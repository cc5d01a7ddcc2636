#pragma once

#include <atomic>

#include "kernel/events/event_probes.h"
#include "live/budget/bursts.h"
#include "live/budget/ledgers.h"
#include "live/budget/scout.h"
#include "live/targets/children.h"

namespace utrace::live {

// So small a plan is made anew within milliseconds, and the budget can wait for that.
inline constexpr std::size_t kMostSitesOfQuickPlan = 2048;

// For the thread that reports them.
struct CostGauges {
  std::atomic<std::uint64_t> probe_cost_ns = 0;
  std::atomic<std::uint32_t> overhead_ppm = 0;
};

// Measures what the probes cost and, given a limit, keeps them within it. Every cost draws on one
// credit. Attaching and bursts wait until there is enough of it, and functions are paused when
// those that are always on have used it up.
class Governor {
 public:
  struct Parts {
    Host& host;
    ProbeKernel& kernel;
    Attachments& attachments;
    Tracker& tracker;
    Children& children;
    decode::Mailbox& mailbox;
    Notes& notes;
    CostGauges& gauges;
    kernel::EventProbes* events = nullptr;  // unless the kernel's events were asked for
  };
  // With no limit and `exact`, the user has said that no cost is too much.
  Governor(const Parts& parts, std::optional<double> limit, bool exact);

  // Call it at `due_ns`, by the host's clock, and whenever the kernel's side pulls a brake. Fails
  // only before the trace begins.
  Result<> step();
  std::uint64_t due_ns() const { return due_ns_; }
  // One thread has used up its own credit, and was at this site.
  void on_thread_brake(SiteId site) { braked_at_ = site; }
  // Whether the trace can begin: every function has been attached or paused, or that takes too
  // long.
  bool has_settled() const;
  // The gauges then leave out what came before.
  void begin();
  // For a run that may be idle for weeks: it then takes few steps, and relies on the brakes.
  void rest_when_idle() { rests_ = true; }
  // Brings the gauges up to date.
  void measure();

  // For the end of the trace: how long it would take to detach within the limit,
  std::uint64_t time_to_detach_ns() const;
  // and a step of that, to be taken at `due_ns`. False once the rest should go at once.
  bool detach_some();

 private:
  struct Burst {
    std::vector<FunctionId> functions;
    std::uint64_t end_ns = 0;
    std::uint64_t time_ns = 0;
    std::uint64_t hits_ns = 0;
    std::uint64_t other_cost_ns = 0;
  };

  struct Trial {
    std::vector<SiteId> sites;
    std::uint64_t end_ns = 0;
    std::uint64_t time_ns = 0;
    std::uint64_t hits_ns = 0;
  };

  void show(const Ledgers::Period& period);
  std::optional<std::uint32_t> most_threads() const;
  bool is_target_crowded() const;
  bool has_target_room() const;
  void relieve_forks();
  void spare_worst_tail_callees();
  void keep_within_limit();
  bool shed_extras();
  bool unfollow_tail_callees();
  void withhold(const std::vector<FunctionId>& ids);
  void replan_without_tail_callees(const std::vector<FunctionId>& ids);
  void replan_withheld();
  void pause(const std::vector<FunctionId>& functions);
  void restart_window();
  std::size_t sites_of_brief_switch() const;
  bool is_turn_of_bursts() const;
  Result<> attach_more();
  void end_trial();
  void start_burst();
  void end_burst();
  void plan_next_step();

  Parts parts_;
  std::optional<double> limit_;
  bool exact_;
  HitMeter meter_;
  Ledgers ledgers_;
  Bursts bursts_;
  Scout scout_;
  Allowance fork_allowance_;
  std::optional<Burst> burst_;
  std::optional<Trial> trial_;
  bool scouts_ = false;
  bool rests_ = false;
  bool runs_ahead_ = false;  // of a crowd of the target's threads
  std::uint64_t last_cost_at_ns_ = 0;
  std::optional<SiteId> braked_at_;
  std::size_t waiting_ = 0;
  std::optional<std::uint64_t> stalled_since_ns_;  // while functions wait for credit
  // While a plan without some tail callees is on its way: the cost up to which it is waited for.
  std::optional<std::uint64_t> patient_until_cost_ns_;
  std::vector<FunctionId> withheld_;  // whose new plan has yet to be ordered
  unsigned replans_ = 0;              // on their way
  std::uint64_t next_replan_ns_ = 0;
  std::uint64_t all_cost_ns_ = 0;
  std::uint64_t unseen_children_at_ns_ = 0;
  bool children_were_unseen_ = false;
  std::optional<std::uint64_t> first_pause_ns_;
  double steady_share_ = 0;
  // Since the trace began.
  std::uint64_t traps_ns_ = 0;
  std::uint64_t cpu_ns_ = 0;
  std::uint64_t other_cost_ns_ = 0;
  double recent_cost_ns_ = 0;
  double recent_time_ns_ = 0;
  std::uint64_t next_merge_ns_ = 0;
  std::uint64_t due_ns_ = 0;
};

}  // namespace utrace::live
