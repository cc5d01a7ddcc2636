#pragma once

#include "base/future_layout.h"
#include "symbolizer/function.h"

namespace utrace::symbolizer {

// How much a selection tells of Rust's async functions. Each includes those before it.
enum class FutureDetail : std::uint8_t {
  none,
  names,      // a body takes the name of its `async fn`, and the place of what builds its future
  arguments,  // a body has its Function::future
  spans,      // also selects the bodies that others were inlined into, and what drops the futures
};

struct InlinedFuture {
  std::string name;  // empty where it was not asked for, and only leads to one that was
  std::string symbol;
  SourceLine declared;
};

// What DWARF says of the future that a function polls or drops.
struct Future {
  FutureLayout layout;
  bool dropped = false;
  bool gives_output = true;            // the function's result is that of the future's poll
  std::vector<ValueLayout> arguments;  // of the `async fn`; they hold until its first poll
  std::vector<InlinedFuture> inlined;  // one for each of the layout's futures but the first
};

// A probe reads the states of a future and those nested in it from at most this many places.
inline constexpr std::size_t kMostFutureStates = 16;

}  // namespace utrace::symbolizer
