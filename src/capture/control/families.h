#pragma once

#include "capture/control/discovery.h"

namespace utrace::capture {

// Follows the targets as they fork, exec, load libraries and end.
class Families {
 public:
  Families(const CaptureOptions& options, BpfPrograms& programs, Probes& probes,
           Discovery& discovery, Mailbox& mailbox)
      : options_(options),
        programs_(programs),
        probes_(probes),
        discovery_(discovery),
        mailbox_(mailbox) {}

  // Plans a process's probes; `Probes::sync` and `go_live` complete it.
  Result<Target*> add(Process process);
  void go_live(Target& target);

  // For a record of the alerts ring. Gives a wait status, if it had to take that of `command`.
  std::optional<int> on_alert(const record_header& alert, const ProbeTable& table, Pid command);
  // What is done now and then: late libraries, new hazards and inherited breakpoints.
  Result<> tend();
  // Lets go of those that have ended.
  void drop_exited();

 private:
  Target* find(Pid pid);
  void adopt(Pid child, bool in_time);
  void after_exec(Target& target, bool in_time);
  Result<> rescan(Target& target);
  void report(Pid pid, const Result<>& outcome);
  void sweep_inheritors();

  const CaptureOptions& options_;
  BpfPrograms& programs_;
  Probes& probes_;
  Discovery& discovery_;
  Mailbox& mailbox_;
  std::vector<std::pair<Pid, std::uint64_t>> inheritors_;  // each with the time of its fork
  std::set<Pid> escorted_;                                 // children whose alert is still to come
  std::uint64_t next_sweep_ns_ = 0;
  std::uint64_t next_hazard_check_ns_ = 0;
};

}  // namespace utrace::capture
