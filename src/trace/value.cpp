#include "trace/value.h"

#include <fmt/core.h>

namespace utrace::trace {

Value decode_result(const FunctionInfo& function, const CapturedValues& captured) {
  if (function.values.returns == ValueLayouts::Returns::nothing) return {Value::Kind::nothing};
  return {Value::Kind::untyped, fmt::format("{:#x}", captured.result_register)};
}

bool result_is_error(const FunctionInfo&, const CapturedValues&) { return false; }

std::vector<NamedValue> decode_arguments(const FunctionInfo&, const CapturedValues&) { return {}; }

}  // namespace utrace::trace
