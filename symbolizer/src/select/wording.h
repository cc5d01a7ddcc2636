#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace utrace::symbolizer {

inline constexpr std::string_view kCargoAdvice =
    "add to Cargo.toml under [profile.release]: debug = true and strip = false, and mark a "
    "function #[inline(never)] to keep it";
inline constexpr std::string_view kUnoptimisedRustAdvice =
    "build it with debug = true in its Cargo profile, or with rustc -g";
inline constexpr std::string_view kIsStripped =
    "is stripped, so only the functions that it exports are known";

// "a", "a, b", "a, b, c and 4 more".
std::string first_few(const std::vector<std::string>& names);

}  // namespace utrace::symbolizer
