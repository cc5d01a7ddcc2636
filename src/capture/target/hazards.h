#pragma once

#include <optional>
#include <string>

#include "capture/plan/plan_options.h"
#include "capture/target/process.h"
#include "symbolizer/binary.h"

namespace utrace::capture {

// A uretprobe on a sealed function is harmless unless a signal handler unwinds, walks or changes
// the stack while it runs. These give the sign that the target may have such a handler, if any.
std::optional<std::string> uretprobe_hazard(const ProcessStatus& status);
// For handlers that are yet to be installed: what the program's own file asks of libc.
std::optional<std::string> uretprobe_hazard(const symbolizer::Binary& program);

// These give `options`, less what is unsafe.
PlanOptions safe_for(const ProcessStatus& status, PlanOptions options);
PlanOptions safe_for(const symbolizer::Binary& program, PlanOptions options);
PlanOptions safe_for(const std::vector<std::string>& environment, PlanOptions options);
// For the functions of one file, be it the program or a library.
PlanOptions safe_in(const symbolizer::Binary& file, PlanOptions options);

// Whether the process has the file's bytes there, but for breakpoints. A probe steps the file's
// instruction and restores the file's byte, which would break code that was patched.
bool matches_file(const Process& process, std::uint64_t address, Bytes expected);

}  // namespace utrace::capture
