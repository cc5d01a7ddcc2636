#pragma once

#include <memory>
#include <optional>

#include "base/result.h"
#include "views/top/screen.h"

namespace utrace::views {

// The terminal on standard output, in full-screen mode. It is put back as it was by the
// destructor, by Ctrl-Z, and by any fatal signal that has no other handler.
class Terminal {
 public:
  // Whether standard output is a terminal that can do this, and keys can be read.
  static bool available();
  static Result<std::unique_ptr<Terminal>> open(bool color);
  ~Terminal();

  ScreenSize size() const;
  void draw(const std::vector<ScreenLine>& lines);
  // Waits for a key for up to `wait_ms`.
  std::optional<Key> read_key(int wait_ms);

 private:
  struct State;
  explicit Terminal(std::unique_ptr<State> state);
  void suspend();
  bool suspended() const;

  std::unique_ptr<State> state_;
};

}  // namespace utrace::views
