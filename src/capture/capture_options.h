#pragma once

#include <optional>
#include <string>
#include <vector>

#include "capture/kernel/bpf_programs.h"
#include "capture/plan/plan_options.h"
#include "capture/search.h"
#include "capture/target/command.h"
#include "capture/target/target_choice.h"
#include "capture/timeline/timeline_options.h"
#include "capture/values/value_planner.h"

namespace utrace::capture {

struct CaptureOptions {
  TargetChoice targets;  // or else
  CommandOptions command;
  SearchOptions search;
  ValueOptions values;
  BpfOptions bpf;
  TimelineOptions timeline;
  ExitProbes exit_probes = ExitProbes::automatic;
  std::optional<double> max_overhead;  // a share of the target's time
  bool exact = false;                  // the user turned that off, so no cost is too much
  std::optional<std::uint64_t> duration_ns;
  bool call_sites = false;
  bool source_lines = false;
  std::function<void()> on_started;     // after the last call of `search.progress`, come what may
  std::function<void(Pid)> on_waiting;  // the trace is over, and the command is not
};

}  // namespace utrace::capture
