#include <gtest/gtest.h>
#include <malloc.h>

#include "base/file.h"
#include "views/export/formats.h"

namespace utrace::views {
namespace {

TEST(ExportTimeline, MemoryStaysFlatOverShortLivedThreadsAndGoroutines) {
  const Fd nowhere = open_file("/dev/null", O_WRONLY).value();
  Output output(nowhere.get(), "nowhere");
  trace::Catalog catalog;
  catalog.apply(trace::FunctionInfo{0, "serve"});
  const Context context{catalog, output};
  const auto timeline = make_perfetto_export(context);
  std::uint32_t id = 1;
  const auto peak_over = [&](int count) {
    std::size_t peak = 0;
    for (; count > 0; --count) {
      ++id;
      const analysis::Call call{.stack = id, .goroutine = id % 4 == 0 ? 0 : id, .thread = {1, id}};
      timeline->on_begin(call);
      timeline->on_end(call);
      timeline->on_event(trace::Lifecycle{0, call.thread});
      if (id % 256 == 0) peak = std::max(peak, ::mallinfo2().uordblks);
    }
    return peak;
  };
  const std::size_t first = peak_over(12'000);
  EXPECT_LE(peak_over(12'000), first + first / 10);
}

}  // namespace
}  // namespace utrace::views
