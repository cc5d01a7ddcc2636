#pragma once

#include <deque>
#include <functional>
#include <map>
#include <set>

#include "live/probes/attachments.h"
#include "live/targets/host.h"

namespace utrace::live {

struct Target {
  AccountId account = 0;
  bool was_running = false;
  std::shared_ptr<const ProcessPlan> plan;  // null from its start or an exec until it has one
  std::uint64_t program_since_ns = 0;       // when it was known to run its present program
  bool misses_first_calls = false;          // of that program
  AccountId shared_program = 0;             // the one whose links serve it, if any does
  bool was_served_at_start = false;         // by that one, so it can have missed no call
  bool is_light = false;                    // it has nothing but those links, and so no plan
  bool reached_loader = false;

  // Serials of orders: the first for the present program, the last given, and the last answered.
  std::uint64_t first_order = 0;
  std::uint64_t last_order = 0;
  std::uint64_t answered = 0;
  std::vector<std::pair<std::uint64_t, Hold>> holds;  // each waits for that order
  // It may map more files for a while after it starts. Each look comes later than the last.
  std::uint64_t rescan_ns = 0;
  std::uint64_t rescan_gap_ns = 0;
  Pid link_thread = 0;  // where its links cannot name its main thread

  bool is_planning() const { return answered < last_order; }
};

// Follows the targets as they fork, exec, load libraries and end, and keeps their plans current.
class Tracker {
 public:
  struct Settings {
    bool follow_children = false;
    bool awaits_libraries = false;
    bool links_follow_one_thread = false;  // as perf events do
    bool watches = false;                  // processes come and go, and no note names one
  };
  Tracker(Host& host, ProbeKernel& kernel, Attachments& attachments, decode::Mailbox& mailbox,
          Notes& notes, const Settings& settings)
      : host_(host),
        kernel_(kernel),
        attachments_(attachments),
        mailbox_(mailbox),
        notes_(notes),
        settings_(settings) {}

  const std::map<Pid, Target>& targets() const { return targets_; }
  // Whether any plan or edit is still to come.
  bool is_planning() const;
  // How long threads have stood still at hooks, in all.
  std::uint64_t held_ns() const { return held_ns_; }
  // Before the trace begins, a process that fails is dropped and its error kept for this.
  std::vector<std::pair<Pid, Error>> take_failures() { return std::exchange(failures_, {}); }
  // The --ret-type operands that have named no function so far.
  const std::vector<std::string>& unmatched_types() const { return unmatched_types_; }

  Result<> add(Pid pid, bool was_running);
  // A child that is `in_time` has not run yet, so its parent's plan serves it.
  void add_child(Pid child, Pid parent, bool in_time);

  // These are for the Watcher. The first is for a process at its start, or past it if not
  // `in_time`. It may be a target already.
  void add_started(Pid pid, bool in_time, AccountId shared_program);
  Result<> add_light(Pid pid, AccountId shared_program);
  void plan_light(Pid pid, bool in_time);
  void set_shared_program(Pid pid, AccountId program) { targets_.at(pid).shared_program = program; }
  // Says that a process may have made calls of which nothing is known.
  void note_missed_process();
  // It is called before each plan is attached.
  void set_plan_reviewer(std::function<void(Pid, const ProcessPlan&)> reviewer) {
    review_plan_ = std::move(reviewer);
  }
  // The accounts of shared programs.
  Result<AccountId> open_shared_account();
  void close_shared_account(AccountId account);
  const std::set<AccountId>& shared_accounts() const { return shared_accounts_; }

  void on_exec(Pid pid, std::uint64_t time_ns);
  void on_hold(const Hold& hold);
  void on_exit(Pid pid);
  // It goes on, and is a target no longer.
  void drop(Pid pid);
  void on_planned(Pid pid, std::uint64_t serial, Result<ProcessPlan> plan);
  void on_edited(std::uint64_t serial, std::vector<plan::FunctionIndex> callees);
  // For when an exec may have gone unseen.
  void replan_all();

  // Calls `done` with the callees once every process has the edited plans.
  using EditDone = std::function<void(const std::vector<FunctionId>& callees)>;
  void edit(PlanEdit::Kind kind, std::span<const FunctionId> functions, EditDone done,
            const std::vector<std::uint64_t>& addresses = {});

  // Call it at `due_ns`, by the host's clock.
  void tend();
  std::uint64_t due_ns() const;
  // Call it while the probes are still in.
  void review_at_end();

 private:
  struct Edit {
    std::uint64_t serial = 0;
    std::shared_ptr<const plan::PlannedFile> file;  // of the last function
    std::optional<std::vector<plan::FunctionIndex>> callees;
    EditDone done;
  };
  // What must wait until some links have closed.
  struct AfterClose {
    std::uint64_t ticket = 0;
    std::function<void()> then;
  };

  Result<AccountId> free_account();
  Result<Target*> start_watching(Pid pid);
  void order_plan(Pid pid, Target& target);
  void start_program(Pid pid, Target& target, bool in_time);
  void take_plan(Pid pid, std::uint64_t serial, std::shared_ptr<const ProcessPlan> plan);
  void fail_plan(Pid pid, std::uint64_t serial, const Error& error);
  void tell_of(Pid pid, Target& target, const ProcessPlan& plan);
  void tell_of_late_start(Pid pid, const ProcessPlan& plan);
  void release_holds(Pid pid, std::uint64_t serial);
  void release(const Hold& hold);
  void finish_hold(const Hold& hold, Target& target);
  void clean_copies(const Hold& hold, Target& target);
  void drop_file(process::FileKey key);
  void review_leaderless(Pid pid);
  void inspect(Pid pid, Target& target);
  void finish_edits();
  LinkOwner link_owner(Pid pid, const Target& target) const;

  Host& host_;
  ProbeKernel& kernel_;
  Attachments& attachments_;
  decode::Mailbox& mailbox_;
  Notes& notes_;
  Settings settings_;
  std::map<Pid, Target> targets_;
  std::deque<Edit> edits_;
  std::deque<AfterClose> after_closes_;
  std::vector<std::pair<Pid, Error>> failures_;
  std::vector<std::string> unmatched_types_;
  std::vector<bool> accounts_in_use_ = std::vector<bool>(MAX_ACCOUNTS);
  std::set<AccountId> shared_accounts_;
  std::function<void(Pid, const ProcessPlan&)> review_plan_;
  AccountId last_account_ = 0;
  std::uint64_t serial_ = 0;
  std::uint64_t held_ns_ = 0;
  std::uint64_t overwritten_ticket_ = 0;
  std::uint64_t next_inspection_ns_ = 0;
};

}  // namespace utrace::live
