#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/result.h"

namespace utrace {

inline constexpr std::uint64_t kMicrosecond = 1'000;
inline constexpr std::uint64_t kMillisecond = 1'000'000;
inline constexpr std::uint64_t kSecond = 1'000'000'000;

// "500ms", "1.5s", "2 min", "1m30s", in nanoseconds. A bare number is seconds.
Result<std::uint64_t> parse_duration_ns(std::string_view text);

// "4096", "64k", "64m", "1.5GiB", in bytes. Units are powers of 1024.
Result<std::uint64_t> parse_size(std::string_view text);

// Three decimals and a two-letter unit, so that columns line up: "1.132 us", "2.500  s".
std::string format_duration(std::uint64_t ns);

// CLOCK_MONOTONIC.
std::uint64_t monotonic_ns();

}  // namespace utrace
