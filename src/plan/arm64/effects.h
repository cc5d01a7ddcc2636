#pragma once

#include "symbolizer/arm64.h"

namespace utrace::plan {

// The operation in the terms that the common planners use. It counts every register as read.
symbolizer::Effects common_effects(const symbolizer::arm64::Operation& operation);

// The same with the likely registers and flags, for following a value back to where it was loaded.
// Nothing that decides whether a probe is safe may use it.
symbolizer::Effects likely_effects(std::uint32_t word,
                                   const symbolizer::arm64::Operation& operation);

// From a set by the architecture's numbers.
symbolizer::RegisterSet common_registers(std::uint32_t registers);

}  // namespace utrace::plan
