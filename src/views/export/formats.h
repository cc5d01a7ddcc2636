#pragma once

// The formats of `export`. Each writes to its context's output, and leaves flushing to the caller.

#include <memory>

#include "analysis/call.h"
#include "base/staged_file.h"
#include "views/context.h"

namespace utrace::views {

// Each call, as it comes.
std::unique_ptr<analysis::CallSink> make_perfetto_export(const Context& context);
std::unique_ptr<analysis::CallSink> make_chrome_export(const Context& context);

// Calls merged by stack, at the end.
std::unique_ptr<analysis::CallSink> make_folded_export(const Context& context);
std::unique_ptr<analysis::CallSink> make_flamegraph_export(const Context& context);
std::unique_ptr<analysis::CallSink> make_pprof_export(const Context& context);

// A file that tells a CTF export from a folder that must not be replaced.
inline constexpr const char* kCtfSymbolsFile = "utrace/symbols.txt";
std::unique_ptr<analysis::CallSink> make_ctf_export(const trace::Catalog& catalog,
                                                    const StagedFile& folder);

}  // namespace utrace::views
