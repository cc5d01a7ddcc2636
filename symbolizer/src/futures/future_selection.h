#pragma once

#include "select/criteria.h"

namespace utrace::symbolizer {

// Gives `selection` what Query::futures asks for.
Result<> account_for_futures(const Binary& binary, Criteria& criteria, Selection& selection);

}  // namespace utrace::symbolizer
