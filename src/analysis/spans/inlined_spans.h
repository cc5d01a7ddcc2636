#pragma once

// Gives spans to the futures whose code was inlined into a probed one's poll, from their states
// after each such poll. They begin and end somewhere within polls, and claim none of that time.

#include "analysis/spans/pending_futures.h"

namespace utrace::analysis {

class InlinedSpans {
 public:
  InlinedSpans(const trace::Catalog& catalog, PendingFutures& futures)
      : catalog_(catalog), futures_(futures) {}

  static void before_poll(SpanNode& host, const Call& poll);
  // `before` is the host's state at the poll's entry, and `after` at its exit.
  void after_poll(SpanNode& host, const Call& poll, std::uint8_t before, std::uint8_t after);

 private:
  struct Step;

  std::vector<InlinedLevel> read_levels(const Step& step, std::uint8_t state) const;
  static std::size_t keep_levels(const Step& step, std::vector<InlinedLevel>& now);
  void end_levels(const Step& step, std::size_t first, bool moved_on);
  void begin_levels(const Step& step, std::size_t first, bool began_earlier);
  void begin_level(const Step& step, InlinedLevel& level, SpanNode& awaiter, std::uint64_t start_ns,
                   bool began_earlier);

  const trace::Catalog& catalog_;
  PendingFutures& futures_;
  std::uint64_t next_id_ = std::uint64_t{1} << 48;  // above those of calls
};

}  // namespace utrace::analysis
