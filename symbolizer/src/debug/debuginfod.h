#pragma once

#include <string>

#include "symbolizer/binary.h"

namespace utrace::symbolizer {

bool is_debuginfod_configured();

// Gives the path of the debug file in debuginfod's cache. The client library is loaded only now:
// it brings in libcurl and its many dependencies, which no other run should need.
Result<std::string> download_debug_file(const std::string& build_id, const Progress& progress);

}  // namespace utrace::symbolizer
