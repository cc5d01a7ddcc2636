#include "base/result.h"

#include <cctype>
#include <system_error>

namespace utrace {

Failure system_failure(int code, std::string_view doing) {
  std::string cause = std::generic_category().message(code);
  cause[0] = static_cast<char>(std::tolower(cause[0]));
  return Failure(Error{fmt::format("{}: {}", doing, cause), code});
}

Failure with_context(Error error, std::string_view doing) {
  error.message = fmt::format("{}: {}", doing, error.message);
  return Failure(std::move(error));
}

}  // namespace utrace
