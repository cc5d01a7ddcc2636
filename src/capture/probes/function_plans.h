#pragma once

// Decides all about the probes of a file's matches, for a run and for `list` alike.

#include <span>
#include <vector>

#include "capture/plan/return_sites.h"
#include "capture/search.h"
#include "capture/values/value_planner.h"

namespace utrace::capture {

struct PlannedFunction {
  PlanRequest request;
  ValuePlan values;
  FunctionPlan plan;
  std::vector<ReturnRun> returns;  // if there are any, they stand in for the plan's exits
};

// One for each match.
std::vector<OrSkip<PlannedFunction>> plan_functions(const symbolizer::Binary& binary,
                                                    std::span<const Match> matches,
                                                    Planner& planner, ValuePlanner& values,
                                                    const std::optional<ReturnRules>& returns);

// What to plan for a function, or why it cannot be.
OrSkip<PlanRequest> request_for(const symbolizer::Function& function,
                                const std::optional<symbolizer::GoRuntime>& go);

// The file's functions that other files may call. Those that a program exports are not among them
// if none of its `libraries` knows their names; give none unless it has long been running, since
// it may yet load more.
std::vector<VirtualAddress> called_from_outside(const symbolizer::Binary& binary,
                                                std::span<const ProgramFile> libraries);

}  // namespace utrace::capture
