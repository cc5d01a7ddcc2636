#pragma once

// The manual and the shells' completions, written from the tables that the parser reads.

#include <string>
#include <string_view>
#include <vector>

namespace utrace::cli {

// What --generate takes.
std::vector<std::string> generated_kinds();
// `kind` is one of those.
std::string generate(std::string_view kind);

}  // namespace utrace::cli
