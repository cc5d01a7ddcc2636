#pragma once

#include "dwarf/debug_info.h"
#include "go/program.h"
#include "symbolizer/binary.h"

namespace utrace::symbolizer {

// `debug_info` may be null.
GoRuntime describe_go_runtime(const GoProgram& program, DebugInfo* debug_info);

}  // namespace utrace::symbolizer
