#pragma once

#include <cstdint>
#include <memory>

#include "analysis/call.h"
#include "trace/source.h"
#include "views/context.h"

namespace utrace::views {

struct TopOptions {
  std::uint64_t interval_ns = 0;
  std::size_t sorted_column = 0;  // of kTopColumns
};

// Takes over the terminal once the source has started. At the end of a recording it waits for the
// user to quit. At the end of a live trace it leaves the whole run's table behind.
std::unique_ptr<analysis::CallSink> make_interactive_top(const Context& context, TopOptions options,
                                                         trace::ProbeControl* control,
                                                         bool recorded);

// Writes a table for each interval.
std::unique_ptr<analysis::CallSink> make_batch_top(const Context& context, TopOptions options);

}  // namespace utrace::views
