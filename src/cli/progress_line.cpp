#include "cli/progress_line.h"

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"

namespace utrace::cli {
namespace {
constexpr std::string_view kEraseLine = "\r\x1b[K";
constexpr std::size_t kMostProgressText = 60;
}  // namespace

ProgressLine::ProgressLine()
    : next_ns_(isatty(STDERR_FILENO) != 0 ? monotonic_ns() + 500 * kMillisecond
                                          : ~std::uint64_t{0}) {}

void ProgressLine::show(std::string_view doing, std::size_t done, std::size_t total) {
  if (monotonic_ns() < next_ns_) return;
  next_ns_ = monotonic_ns() + 100 * kMillisecond;
  const std::string share = total == 0 ? "" : fmt::format(" {}%", 100 * done / total);
  const std::string text = printable(doing.substr(0, kMostProgressText));
  shown_ = write_all(STDERR_FILENO, fmt::format("{}utrace: {} ...{}", kEraseLine, text, share))
               .has_value();
}

void ProgressLine::clear() {
  if (shown_) shown_ = !write_all(STDERR_FILENO, kEraseLine);
}

}  // namespace utrace::cli
