#pragma once

#include <vector>

#include "capture/plan/planner.h"
#include "capture/search.h"

namespace utrace::capture {

// The functions of the same file that this code calls, or jumps to, by their address.
std::vector<Match> direct_callees(const symbolizer::Binary& binary, const CodeMap& file,
                                  const PlanRequest& caller);

}  // namespace utrace::capture
