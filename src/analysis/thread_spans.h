#pragma once

#include <unordered_map>

#include "analysis/call.h"

namespace utrace::analysis {

// Tells whether a call stayed on its thread from start to end, with all of a kernel source's events
// seen: only then is what the thread did meanwhile the call's own doing.
class ThreadSpans {
 public:
  using Span = std::uint64_t;
  static constexpr Span kNone = 0;

  ThreadSpans(const trace::Catalog& catalog, trace::KernelSource source)
      : catalog_(catalog), source_(source) {}

  // The span that a call begins in.
  Span begin(const Call& call);
  bool covers(Span span, const Call& call) const {
    return span != kNone && call.timed() && span == current(call.thread.tid);
  }
  // kNone from a break until the thread's next call begins.
  Span current(std::uint32_t tid) const;
  void on_event(const trace::Event& event);
  void break_at(std::uint32_t tid) { spans_.erase(tid); }

 private:
  const trace::Catalog& catalog_;
  trace::KernelSource source_;
  std::unordered_map<std::uint32_t, Span> spans_;
  Span last_ = kNone;
  bool on_ = true;
};

}  // namespace utrace::analysis
