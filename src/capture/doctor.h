#pragma once

#include "capture/capture_options.h"
#include "trace/reports.h"

namespace utrace::capture {

// What this kernel and these privileges allow, found by trying. With targets in `options`, also
// what bears on tracing them; they are only read.
std::vector<trace::Finding> examine(const CaptureOptions& options);

}  // namespace utrace::capture
