#pragma once

// The kernel's way to fail: a result from -4095 to -1, in an integer or a pointer.

#include "trace/value.h"

namespace utrace::trace {

inline bool is_negated_errno(__int128 number) {
  constexpr int kLargestErrno = 4095;
  return number < 0 && number >= -kLargestErrno;
}

// The error number, or 0 where the call did not fail or is not the kernel's.
int kernel_error(const FunctionInfo& function, std::uint64_t result_register);

// The result as the kernel's users know it, "-ENOENT", where it differs from what its type gives.
std::optional<Value> kernel_result(const FunctionInfo& function, std::uint64_t result_register);

}  // namespace utrace::trace
