#pragma once

// The kernel judges each instruction alone. These mark as unsafe the ones that it would accept, and
// on which a probe harms the program because of the code around them.

#include <span>

#include "plan/code/body.h"
#include "symbolizer/arm64.h"

namespace utrace::plan {

// A trap between an exclusive load and its store makes the store fail, so the thread would go round
// its loop for ever.
void exclude_exclusive_sequences(std::span<const symbolizer::arm64::Operation> operations,
                                 Body& body);

// Go's assembler builds a large constant or an address in x27, over several instructions. If a
// goroutine is preempted among those, the runtime starts them again, and a probe would fire twice.
void exclude_go_restarts(std::span<const symbolizer::arm64::Operation> operations, Body& body);

// After an indirect branch, the processor expects a `bti` until it has run one instruction. The
// kernel's simulation leaves that state as it is. So if probes covered the whole way from such a
// branch to a `ret`, a caller built with BTI would get a SIGILL at its return address.
void exclude_bare_returns(const CodeMap& file, Body& body);

}  // namespace utrace::plan
