#pragma once

#include "select/criteria.h"

namespace utrace::symbolizer {

// Adds what the user should know about a finished selection: calls that may be another function's,
// code that could not be seen, and debug data that was not used.
void add_selection_notes(Binary::Parts& parts, const Criteria& criteria, Selection& selection);

}  // namespace utrace::symbolizer
