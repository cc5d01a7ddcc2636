#pragma once

#include "select/criteria.h"

namespace utrace::symbolizer {

// Marks the selected functions that were also inlined, and adds those that meet the criteria and
// were inlined everywhere to the unreachable ones.
Result<> account_for_inlining(const Binary& binary, Criteria& criteria, Selection& selection);

}  // namespace utrace::symbolizer
