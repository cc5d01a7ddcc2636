#include "base/units.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <chrono>
#include <cmath>
#include <optional>
#include <span>

namespace utrace {
namespace {

struct Unit {
  std::string_view name;
  double factor;
};

constexpr Unit kTimeUnits[] = {{"", 1e9},     {"ns", 1},   {"us", 1e3},   {"µs", 1e3},
                               {"μs", 1e3},   {"ms", 1e6}, {"msec", 1e6}, {"s", 1e9},
                               {"sec", 1e9},  {"m", 6e10}, {"min", 6e10}, {"h", 3.6e12},
                               {"d", 8.64e13}};
constexpr Unit kSizeUnits[] = {{"", 1},         {"b", 1},       {"k", 0x1p10},  {"kb", 0x1p10},
                               {"kib", 0x1p10}, {"m", 0x1p20},  {"mb", 0x1p20}, {"mib", 0x1p20},
                               {"g", 0x1p30},   {"gb", 0x1p30}, {"gib", 0x1p30}};

// The sum of one or more numbers, each with its unit; only a lone number may go without.
std::optional<std::uint64_t> parse_quantity(std::string_view typed, std::span<const Unit> units) {
  std::string lower(typed);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  std::string_view text = lower;
  const auto skip_spaces = [&] {
    text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
  };
  double total = 0;
  int terms = 0;
  for (skip_spaces(); !text.empty(); skip_spaces(), ++terms) {
    double number = 0;
    const auto parsed = std::from_chars(text.begin(), text.end(), number);
    if (parsed.ec != std::errc() || !(number >= 0)) return std::nullopt;
    text.remove_prefix(parsed.ptr - text.begin());
    skip_spaces();
    const std::string_view name = text.substr(0, text.find_first_of("0123456789. \t\r\n"));
    text.remove_prefix(name.size());
    const auto unit = std::ranges::find(units, name, &Unit::name);
    if (unit == units.end() || (name.empty() && (terms > 0 || !text.empty()))) return std::nullopt;
    total += number * unit->factor;
  }
  if (terms == 0 || total >= 0x1p62) return std::nullopt;
  return std::llround(total);
}

}  // namespace

Result<std::uint64_t> parse_duration_ns(std::string_view text) {
  if (const auto ns = parse_quantity(text, kTimeUnits)) return *ns;
  return fail_usage("'{}' is not a time: write it like 250us, 500ms, 1.5s or 2m", text);
}

Result<std::uint64_t> parse_size(std::string_view text) {
  if (const auto bytes = parse_quantity(text, kSizeUnits)) return *bytes;
  return fail_usage("'{}' is not a size: write it like 512k, 64m or 1g", text);
}

std::string format_duration(std::uint64_t ns) {
  const auto [thousandths, unit] = ns < kMillisecond ? std::pair(ns, " us")
                                   : ns < kSecond    ? std::pair(ns / kMicrosecond, " ms")
                                                     : std::pair(ns / kMillisecond, "  s");
  // A trace needs this for every call, and fmt::format takes several times as long.
  std::array<char, 24> text;
  char* point = std::to_chars(text.begin(), text.begin() + 16, thousandths / 1000).ptr;
  char* end = std::to_chars(point, point + 4, 1000 + thousandths % 1000).ptr;
  *point = '.';
  return {text.data(), std::copy_n(unit, 3, end)};
}

std::uint64_t monotonic_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace utrace
