#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "analysis/call.h"
#include "views/context.h"

namespace utrace::views {

// Feeds the earlier run's calls to a sink that reads `catalog`.
using EarlierRun = std::function<Result<>(trace::Catalog& catalog, analysis::CallSink& sink)>;

// Compares a profile with an earlier one, which it reads at once. Functions are matched by name,
// and ordered by how much the columns in `sort` changed.
Result<std::unique_ptr<analysis::CallSink>> make_diff_view(const Context& context,
                                                           const EarlierRun& earlier,
                                                           std::vector<std::string> sort);

}  // namespace utrace::views
