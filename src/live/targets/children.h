#pragma once

#include <deque>

#include "live/targets/tracker.h"

namespace utrace::live {

// Looks after the children that no escort has handed to the tracker.
//
// A link with a pid serves one process. Its children keep the breakpoints and trap on them, but run
// no program, so without -f they must be swept, and with it each needs links of its own before it
// runs. Neither is quick enough for a server that forks for each request. There the program gets
// file-wide links, which need no work at a fork, for as long as no other process runs it.
class Children {
 public:
  struct Settings {
    bool follow = false;
    bool has_budget = false;
    bool can_link_file_wide = true;
  };
  Children(Host& host, Tracker& tracker, Attachments& attachments, decode::Mailbox& mailbox,
           Notes& notes, const Settings& settings)
      : host_(host),
        tracker_(tracker),
        attachments_(attachments),
        mailbox_(mailbox),
        notes_(notes),
        settings_(settings) {}

  void on_fork(trace::ThreadId parent, Pid child, std::uint64_t time_ns);
  void on_exec(Pid pid, std::uint64_t time_ns, bool same_program);
  // A process that is no target has hit a file-wide link.
  void on_outsider();
  // The forks cost too much. False if there is nothing to be done about that here.
  bool make_forks_cheaper();

  // Whether some are still to be traced, so that the trace must go on.
  bool has_followed() const;
  bool is_forking() const;
  // So that one is likely to come while sites go in or out, and to wait until that is over.
  bool forks_all_the_time() const;
  // Whether children run with breakpoints whose hits no one counts.
  bool has_unseen() const { return is_forking() && !file_wide_ && !(settings_.follow && escorts_); }
  // Whether it will do to hear of these some milliseconds late.
  bool forks_can_wait() const { return is_forking() && !(settings_.follow && escorts_); }
  bool execs_can_wait() const { return is_forking() && file_wide_; }

  struct Births {
    std::uint64_t forks = 0;
    // Of a program with file-wide links. The kernel plants each of its breakpoints anew.
    std::uint64_t program_starts = 0;
  };
  void count_fork() { ++births_.forks; }
  void count_program_start() { ++births_.program_starts; }
  Births take_births() { return std::exchange(births_, {}); }

  // Call it at `due_ns`, by the host's clock.
  void tend();
  std::uint64_t due_ns() const;

 private:
  struct Child {
    Pid pid = 0;
    Pid parent = 0;
    std::uint64_t born_ns = 0;
  };

  bool were_last_forks_within(std::uint64_t time_ns) const;
  const MappedPlan* only_traced_program() const;
  void adopt(const Child& child);
  void sweep(const std::vector<Pid>& children);
  void end_file_wide();

  Host& host_;
  Tracker& tracker_;
  Attachments& attachments_;
  decode::Mailbox& mailbox_;
  Notes& notes_;
  Settings settings_;
  std::deque<Child> young_;  // the oldest first
  bool file_wide_ = false;
  bool escorts_ = true;
  std::deque<std::uint64_t> recent_forks_ns_;
  std::size_t forks_in_one_program_ = 0;  // since a child last ran another
  std::uint64_t next_sweep_ns_ = 0;
  std::uint64_t next_file_wide_ns_ = 0;
  Births births_;
};

}  // namespace utrace::live
