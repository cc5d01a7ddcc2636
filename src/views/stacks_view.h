#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "analysis/call.h"
#include "views/context.h"

namespace utrace::views {

struct StacksOptions {
  std::optional<std::uint64_t> at_ns;  // by default, when the trace ends
  bool live = false;                   // end the trace once that moment has passed
};

// The calls that are open at one moment, by stack.
std::unique_ptr<analysis::CallSink> make_stacks_view(const Context& context, StacksOptions options);

}  // namespace utrace::views
