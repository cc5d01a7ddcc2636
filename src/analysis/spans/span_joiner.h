#pragma once

#include <memory>

#include "analysis/call.h"
#include "base/units.h"

namespace utrace::analysis {

// Joins the polls of each Rust future into one call that has a Span. Each task gets a stack of its
// own, with all that its polls call. It is passed on when it ends, or once it is `hold_ns` old.
std::unique_ptr<CallSink> make_span_joiner(const trace::Catalog& catalog, CallSink& next,
                                           std::uint64_t hold_ns = kSecond);

}  // namespace utrace::analysis
