#pragma once

#include "symbolizer/binary.h"

namespace utrace::symbolizer::types {

// Whether the linker folded functions of different types into this one, whose values could then be
// of either type.
bool merges_unlike_functions(const Binary& binary, const Function& function);

}  // namespace utrace::symbolizer::types
