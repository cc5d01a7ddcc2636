#pragma once

#include <list>
#include <map>

#include "live/targets/tracker.h"
#include "live/targets/watch_host.h"

namespace utrace::live {

struct Starts {
  std::uint64_t last_ns = 0;
  unsigned held_in_a_row = 0;  // each soon after the one before

  void add_held(std::uint64_t now_ns);
};

// The programs that have file-wide links, which serve each of their processes from its first
// instruction and need no work at a start or a fork.
//
// The links stay while no process runs the file. If it were written over then, the kernel would
// plant the old build's breakpoints in the new code. So a lease keeps a writer waiting until the
// links have gone.
class SharedPrograms {
 public:
  struct Program {
    process::FileKey file;  // as a Verdict names it
    MappedPlan plan;
    std::unique_ptr<Lease> lease;
    bool is_open = false;  // a process may start without being held
    bool may_remap_code = false;
    Starts starts;
    std::uint64_t used_ns = 0;  // when a process was last known to run it
  };

  SharedPrograms(const Host& host, WatchHost& watch_host, const ProbeKernel& kernel,
                 Attachments& attachments, Tracker& tracker)
      : host_(host),
        watch_host_(watch_host),
        kernel_(kernel),
        attachments_(attachments),
        tracker_(tracker) {}

  std::map<AccountId, Program>& all() { return programs_; }
  // Null if it is not shared.
  Program* find(AccountId account);
  // 0 likewise.
  AccountId account_of(process::FileKey file) const;

  // Its starts are held until `set_open`.
  Result<AccountId> add(const MappedPlan& plan);
  void set_open(AccountId account, bool is_open);
  // The processes that have a plan get links of their own first.
  void remove(AccountId account);
  // Those that a writer waits for, and those that no process has run for a while.
  std::vector<AccountId> find_finished() const;

  // Gives up what had to outlast the links of removed programs. True if there was something.
  bool finish_removals();
  bool is_removing() const { return !removed_.empty(); }
  // For the end of the trace, once every link is closing.
  void abandon_all();

 private:
  struct Removed {
    std::uint64_t ticket = 0;
    AccountId account = 0;
    std::unique_ptr<Lease> lease;
  };

  const Host& host_;
  WatchHost& watch_host_;
  const ProbeKernel& kernel_;
  Attachments& attachments_;
  Tracker& tracker_;
  std::map<AccountId, Program> programs_;
  std::list<Removed> removed_;
};

}  // namespace utrace::live
