#pragma once

#include <string>

#include "cli/manual/syntax.h"

namespace utrace::cli {

// Each completes views, a view's own options, their values, and the command after "--".
std::string bash_completions(const Syntax& syntax);
std::string zsh_completions(const Syntax& syntax);
std::string fish_completions(const Syntax& syntax);

}  // namespace utrace::cli
