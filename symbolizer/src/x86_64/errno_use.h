#pragma once

#include "symbolizer/values.h"

namespace utrace::symbolizer::types {

// From the code of glibc's __errno_location.
std::optional<ErrnoPlace> find_errno_place(const Binary& binary);

// The result by which a function of the C library says that it has set errno.
std::optional<std::int32_t> errno_result(const Binary& binary, const Function& function,
                                         const ErrnoPlace& place);

}  // namespace utrace::symbolizer::types
