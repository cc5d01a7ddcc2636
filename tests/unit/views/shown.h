#pragma once

#include <sys/mman.h>

#include "analysis/script.h"
#include "base/file.h"
#include "views/context.h"

namespace utrace::scripted {

// What a view is made with, and what it wrote.
struct Shown {
  explicit Shown(views::Style style = {})
      : context{catalog, output, style,
                [this](std::string_view text) { notes.emplace_back(text); }} {}

  // With a newline ahead, so that a test's expected lines can start in one column.
  std::string text() {
    output.flush();
    return "\n" + *read_file(path_of(file));
  }
  std::string play(const Script& script, const std::unique_ptr<analysis::CallSink>& view) {
    EXPECT_TRUE(script.play(catalog, *view));
    return text();
  }

  Fd file{::memfd_create("output", 0)};
  views::Output output{file.get(), "output"};
  trace::Catalog catalog;
  std::vector<std::string> notes;
  views::Context context;
};

// Two requests, the first slow and failed, and a thread that hangs.
inline Script shop_script() {
  Script script;
  script.add(trace::ThreadName{{1, 2}, "flusher"}).on_thread(2).enter("flush").on_thread(1);
  script.enter("handle").call("parse", 2, 7).call("query", 1500, -5).wait_us(1).leave(-1);
  return script.enter("handle").call("parse", 3, 7).call("query", 20, 1).leave();
}

}  // namespace utrace::scripted
