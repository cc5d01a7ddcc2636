#pragma once

#include <set>

#include "analysis/why/collector.h"
#include "analysis/why/diagnosis.h"
#include "trace/source.h"

namespace utrace::analysis::why {

struct Inquiry {
  Question question;
  bool also_errors = false;  // for a recording, which can be asked either question
  HandlerFilter filter;
  bool stops_when_sure = false;
  std::function<void(const Diagnosis& so_far, std::uint64_t time_ns)> on_progress;
  std::function<Result<>(const Diagnosis&)> on_result;
};

// Gathers the evidence, and looks at it now and then to choose the probes that it lacks: those on a
// cause's path, or on the callees of the innermost function that is known to fail.
class Investigator final : public CallSink {
 public:
  static constexpr std::uint64_t kLongestWatchNs = 30'000'000'000;

  // `control` is null for a recording.
  Investigator(const trace::Catalog& catalog, trace::ProbeControl* control, Inquiry inquiry);

  void on_begin(const Call& call) override { collector_.on_begin(call); }
  void on_end(const Call& call) override { collector_.on_end(call); }
  void on_event(const trace::Event& event) override;
  bool done() const override { return done_; }
  Result<> finish() override;

 private:
  void look();
  // These two give whether there is nothing more to learn.
  bool has_counts_for(const Cause& cause) const;
  bool confirm(const Diagnosis& diagnosis);
  bool descend(Diagnosis diagnosis);
  void open_up(trace::FunctionId function);
  void probe_callees(trace::FunctionId function);
  void note_callees(const trace::Activity& activity);
  void drop_probes(std::set<trace::FunctionId>& probed,
                   const std::function<bool(trace::FunctionId)>& is_needless);
  std::size_t calls_since(const Cause& cause, std::uint64_t time_ns) const;
  std::size_t calls_watched(const Cause& cause, trace::FunctionId callee) const;
  void mark_unwatched(Cause& cause) const;
  void mark_unfinished(Diagnosis& diagnosis) const;

  const trace::Catalog& catalog_;
  trace::ProbeControl* control_;
  Inquiry inquiry_;
  Evidence evidence_;
  Collector collector_;
  std::uint64_t now_ns_ = 0;
  std::uint64_t next_look_ns_ = 0;
  bool done_ = false;

  std::set<std::uint64_t> counted_addresses_;
  std::set<trace::FunctionId> counting_;  // the probes on the causes' paths
  std::uint64_t counting_since_ns_ = 0;

  std::map<trace::FunctionId, std::uint64_t> opened_ns_;  // when its callees got their probes
  // Those callees. Of a recording, they are the functions that it defines next.
  std::map<trace::FunctionId, std::set<trace::FunctionId>> callees_;
  trace::FunctionId last_opened_ = trace::kNoFunction;
  std::set<trace::FunctionId> reopened_;
  std::set<trace::FunctionId> suspects_;  // those callees, while they are probed
  // By the caller's address: those that stacks have shown, which includes calls through pointers.
  std::map<std::uint64_t, std::set<std::uint64_t>> seen_callees_;
  trace::StackId last_stack_seen_ = 0;
};

}  // namespace utrace::analysis::why
