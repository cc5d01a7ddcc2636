#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace utrace::cli {

// Writes "utrace: TEXT" to standard error, as one line.
void print_note(std::string_view text);

// Prints notes, or holds the first hundred until it is destroyed, while a view has the screen.
class Notes {
 public:
  explicit Notes(bool hold) : hold_(hold) {}
  Notes(const Notes&) = delete;
  ~Notes() { release(); }

  void add(std::string_view text);
  void release();

 private:
  bool hold_;
  std::vector<std::string> held_;
};

}  // namespace utrace::cli
