#pragma once

#include <map>

#include "live/notes.h"
#include "live/planning/process_plan.h"
#include "live/probes/linker.h"

namespace utrace::live {

// The only owner of the table, the links and coverage. Others say which plans each process has and
// which state each function is in, and every change keeps one rule: whenever the decoder takes a
// function's hits in a process, all of that function's sites are attached there. Where some calls
// go unseen after `begin`, the function is marked as sampled or skipped.
//
// So a change attaches what is new, then tells the decoder, and only then closes what is old.
class Attachments {
 public:
  struct Settings {
    ProbeTable::Settings table;
    Linker::Sizing sizing = Linker::Sizing::large;
    bool paced = false;  // the functions that come before `begin` wait for `attach_waiting`
    bool tells_of_retirement = false;  // a function is removed with its file's last process
  };
  Attachments(ProbeKernel& kernel, decode::Mailbox& mailbox, Notes& notes,
              const Settings& settings);

  const ProbeTable& table() const { return table_; }
  // By site: whether it is attached other than for a burst or a trial, or may be.
  const std::vector<bool>& steady_sites() const { return steady_; }
  std::size_t count_of(FunctionState state) const {
    return counts_.contains(state) ? counts_.at(state) : 0;
  }
  // How many sites each function in this state has, over all processes.
  std::unordered_map<FunctionId, std::size_t> site_counts(FunctionState state) const;
  std::size_t link_size() const { return linker_.link_size(); }
  std::size_t linked_sites() const;
  std::size_t take_switched_sites() { return linker_.take_switched(); }
  void set_progress(symbolizer::Progress progress) { linker_.set_progress(std::move(progress)); }

  // The trace starts. Until now the decoder has heard of no coverage, and a failure to attach was
  // returned. From now on such a process is left without probes, with marks, until `retry`.
  void begin();
  bool has_begun() const { return begun_; }
  void retry();

  // Its links name `owner.pid`, which may be any of its threads.
  Result<> set_process(Pid pid, LinkOwner owner, std::vector<MappedPlan> plans);
  // Its hits count from now on, or from when it has its probes back.
  void set_ready(Pid pid, std::vector<trace::ThreadName> threads);
  // After an exec, its links are of no use: they may even be tied to a thread that is gone.
  void remove_process(Pid pid, bool ended);
  // Whether the code, read through this thread, surely has a breakpoint at each attached site. That
  // is too slow to find out for a large plan.
  bool has_all_breakpoints(Pid pid, Pid thread) const;
  // Says that calls were missed: of the process's functions, or of every process's.
  void mark_sampled(std::optional<Pid> pid);
  // The same, without ending the open calls of those that are marked already.
  void mark_missed(Pid pid);
  // For calls of which no one knows the functions: those that come later are marked too.
  void mark_all_sampled();

  void set_state(std::span<const FunctionId> ids, FunctionState state);
  // Changes those of them that are still in the state `from`.
  void change_all(std::vector<FunctionId> ids, FunctionState from, FunctionState to);
  // As set_state for functions that cost too much, the worst first. Those that share a link with
  // them stay exact unless that would take too long; then they wait.
  void shed(std::span<const FunctionId> ids, FunctionState state);
  // Attaches functions that wait. One with more than `most_sites` gets only so many at each call,
  // and waits until it has them all.
  Result<> attach_waiting(const InstalledPlan& plan,
                          std::span<const InstalledFunction* const> functions,
                          std::size_t most_sites);
  // Attaches at most so many of these sites of waiting functions, in each process that has the plan
  // and lacks them. False if there were none. The trial lasts until `end_trial` or any other
  // change.
  bool begin_trial(const InstalledPlan& plan, std::span<const SiteId> sites, std::size_t most);
  bool is_on_trial() const { return !on_trial_.empty(); }
  void end_trial(bool keep);
  void merge_small_links();

  void drop_stack_moves();
  void set_hook(plan::Hook hook, bool wanted);
  // One set of links then serves all processes that map the file, known or not. It ends by itself
  // once the known ones do not all have this one plan of it. Null ends it too.
  void set_file_wide(plan::SharedPlan plan);
  const InstalledPlan* file_wide() const;
  // Such links, which stay until `unshare` whatever the processes do. `program` pays for those that
  // have no account yet.
  Result<> share(AccountId program, plan::SharedPlan plan);
  void unshare(AccountId program);
  // Takes the place of the shared plan of the same file, if there is one.
  void replace_shared(const plan::SharedPlan& plan);
  // Of both kinds.
  std::vector<SiteId> file_wide_sites() const;

  // All probes are gone, or must go, until `resume`.
  void suspend();
  void resume();
  bool is_suspended() const { return suspended_; }
  // At the end of the trace. The decoder is not told.
  void close_all();
  // The same for only each process's newest link. False if there was none.
  bool close_some();
  // A child keeps copies of the breakpoints, and traps on them for nothing. Closing any link on
  // their sites makes the kernel take them out of every process that no link asks for.
  Result<> sweep_inherited(Pid child);

 private:
  using CoverageState = trace::Coverage::State;
  static constexpr Pid kFileWide = 0;
  static constexpr Pid kFirstShared = 1 << 30;

  // One process, or all that map one file: under the id kFileWide, or kFirstShared plus an account.
  struct Scope {
    LinkOwner owner;
    std::vector<MappedPlan> wanted;
    std::vector<InstalledPlan*> installed;
    std::set<const Module*> verified;
    Links links;
    Links trial;
    std::optional<std::vector<trace::ThreadName>> threads;  // once it is ready
    bool told_ready = false;
    bool failed = false;
    bool changed = true;
  };
  // What a change leaves to do once the decoder has heard of it.
  struct Leftovers {
    Links links;
    std::vector<InstalledPlan*> plans;
    std::set<FunctionId> replanned;
  };

  Result<> apply(const Linker::Change& change = {});
  void apply_everywhere(const Linker::Change& change = {});
  void touch_all();
  void review_file_wide();
  Result<> install(Scope& scope, Leftovers& leftovers);
  bool is_shared(const InstalledPlan& plan) const;
  bool has_links_for(const Scope& scope, const InstalledPlan& plan) const;
  WantedSites wanted_in(const Scope& scope) const;
  bool is_wanted(const plan::PlannedSite& hook) const;
  void give_up(Pid pid, Scope& scope, const Error& error, Leftovers& leftovers);
  bool skip_refused();
  bool skip_unplanted(Pid pid, Scope& scope);
  void skip(const std::vector<TracedFunction*>& functions, plan::SkipReason reason);
  std::vector<FunctionId> neighbours_of(const std::vector<SiteId>& sites) const;
  void change_state(std::span<const FunctionId> ids, FunctionState state);
  void tell_off(std::span<const FunctionId> ids, CoverageState state);
  void tell_on();
  void tell_of_file_wide_links();
  void tell_of_retired();
  void find_steady_sites();
  void count_states();

  ProbeKernel& kernel_;
  decode::Mailbox& mailbox_;
  Notes& notes_;
  Settings settings_;
  ProbeTable table_;
  Linker linker_;
  std::map<Pid, Scope> scopes_;
  std::vector<bool> steady_;
  std::vector<SiteId> on_trial_;
  std::map<FunctionState, std::size_t> counts_;  // a retired module's functions count only if off
  std::set<plan::Hook> unwanted_hooks_;
  std::set<trace::ModuleId> told_file_wide_;
  bool marks_all_ = false;  // as sampled
  // Finding these two anew takes milliseconds with a large plan, which a burst is spared.
  bool steady_is_stale_ = true;
  bool counts_are_stale_ = true;
  bool skipped_apply_ = false;
  bool stack_moves_ = true;
  bool begun_ = false;
  bool suspended_ = false;
};

}  // namespace utrace::live
