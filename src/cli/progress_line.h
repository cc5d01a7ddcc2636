#pragma once

#include <cstdint>
#include <string_view>

namespace utrace::cli {

// One line on a terminal's standard error that says what is taking long. Quick work shows nothing.
class ProgressLine {
 public:
  ProgressLine();
  ProgressLine(const ProgressLine&) = delete;
  ~ProgressLine() { clear(); }

  // `total` is 0 where unknown.
  void show(std::string_view doing, std::size_t done, std::size_t total);
  void clear();

 private:
  std::uint64_t next_ns_;
  bool shown_ = false;
};

}  // namespace utrace::cli
