#pragma once

#include <vector>

#include "parts.h"
#include "symbolizer/selection.h"

namespace utrace::symbolizer {

// The code that runs when a program calls an ifunc: the one body that its resolver chose, where
// the running program shows it, or else all that the resolver can return. Fails with the reason
// why there is nothing to probe.
Result<std::vector<CodeRange>> ifunc_bodies(const Binary& binary, const Symbol& ifunc,
                                            const Query& query);

}  // namespace utrace::symbolizer
