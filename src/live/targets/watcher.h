#pragma once

#include "live/targets/children.h"
#include "live/targets/shared_programs.h"

namespace utrace::live {

// Makes targets of the processes that match the user's choice, for as long as the trace runs.
//
// The kernel holds a process that starts a program with a matching name, so it has its probes
// before it runs. A group's members are found by looking, and are late. Where every process of a
// file is wanted, the first one's plan becomes a shared program, and later ones start without a
// hold. Those cost the control side nothing unless they last: then they get an account of their
// own, and a few get a plan, for the probes in their libraries.
class Watcher {
 public:
  struct Settings {
    bool shares_programs = false;
    bool plans_each = false;     // the views need each process's mappings from its start
    bool drops_targets = false;  // a process that matches no longer is let go
    bool has_groups = false;
    bool holds_starts = false;
    std::optional<std::uint64_t> search_gap_ns;  // for matches that no exec tells of
  };
  struct Parts {
    Host& host;
    WatchHost& watch_host;
    ProbeKernel& kernel;
    Attachments& attachments;
    Tracker& tracker;
    Children& children;
    Notes& notes;
  };
  Watcher(const Parts& parts, const Settings& settings);

  // Whether every process that has been found is a target, and one look has been taken.
  bool is_ready() const { return !searches_ && waiting_.empty(); }

  // `program` is the shared one that the kernel's side has found the process in, or 0.
  void on_start(const Hold& hold);
  void on_unheld_start(Pid pid, AccountId program);
  void on_joined(Pid pid, AccountId program, bool by_exec);
  // For when a start may have gone unseen, or the choice has changed.
  void search_again(bool rejudges);
  // For when the leases may have gone.
  void unshare_all();

  // Call it at `due_ns`, by the host's clock.
  void tend();
  std::uint64_t due_ns() const;

  // At the end of the trace, for the processes that have run and never got their probes.
  void review_at_end();
  // The same for a hold that was still on its way then. It changes no target and no link.
  void review_unhandled(const Hold& hold, std::uint64_t end_ns);
  // Call it once every link is closing, and again until it gives true.
  bool finish();

 private:
  struct Young {
    AccountId program = 0;
    std::uint64_t since_ns = 0;
  };

  void start(Pid pid, bool in_time, AccountId program, std::optional<std::uint64_t> fingerprint);
  void count_hold(SharedPrograms::Program* program);
  bool has_settled_code(Pid pid, const ProcessPlan& plan) const;
  void review_plan(Pid pid, const ProcessPlan& plan);
  AccountId try_sharing(Pid pid, const MappedPlan& program);
  void refuse_sharing(const MappedPlan& program, const std::string& reason);
  void unshare(AccountId account);
  void search();
  void add_found(Pid pid, bool may_be_starting = false);
  void add_those_not_held();
  void add_running(Pid pid);
  void admit_waiting();
  void settle_young();
  void review_programs();
  void review_fork_hook();
  void note_unprobed_at_end();

  Parts parts_;
  Settings settings_;
  SharedPrograms programs_;
  Starts unshared_starts_;
  std::map<Pid, Young> young_;  // they borrow their program's account
  // One process of a file is planned first, as the others need no plan if that can be shared.
  std::map<process::FileKey, Pid> pioneers_;
  std::map<Pid, process::FileKey> waiting_;
  std::vector<std::weak_ptr<const plan::PlannedFile>> unshareable_;
  // One that is found in the middle of its exec is about to be held, and so is not late.
  std::set<Pid> maybe_starting_;
  std::set<Pid> passed_over_;  // members of a group that are no targets
  bool searches_ = true;
  bool rejudges_ = false;
  bool holds_forks_ = true;
  std::size_t recent_forks_ = 0;
  std::uint64_t forking_until_ns_ = 0;
  std::uint64_t next_search_ns_ = 0;
  std::uint64_t next_look_ns_ = 0;
};

}  // namespace utrace::live
