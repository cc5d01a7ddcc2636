#pragma once

#include "analysis/call.h"

namespace utrace::analysis {

// A step between the matcher and a view. What it does not override passes through.
class CallStage : public CallSink {
 public:
  explicit CallStage(CallSink& next) : next_(next) {}

  void on_begin(const Call& call) override { next_.on_begin(call); }
  void on_end(const Call& call) override { next_.on_end(call); }
  void on_event(const trace::Event& event) override { next_.on_event(event); }
  bool done() const override { return next_.done(); }
  Result<> finish() override { return next_.finish(); }

 protected:
  CallSink& next() { return next_; }

 private:
  CallSink& next_;
};

}  // namespace utrace::analysis
