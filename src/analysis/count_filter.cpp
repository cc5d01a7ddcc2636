#include <unordered_set>

#include "analysis/call_stage.h"
#include "analysis/filters.h"

namespace utrace::analysis {
namespace {

class CountFilter : public CallStage {
 public:
  CountFilter(std::uint64_t count, CallSink& next) : CallStage(next), left_(count) {}

  void on_begin(const Call& call) override {
    if (call.depth == 0 && left_ > 0) {
      --left_;
      passing_stacks_.insert(call.stack);
    }
    if (passing_stacks_.contains(call.stack)) next().on_begin(call);
  }

  void on_end(const Call& call) override {
    if (!passing_stacks_.contains(call.stack)) return;
    next().on_end(call);
    if (call.depth == 0) passing_stacks_.erase(call.stack);
  }

  bool done() const override {
    return (left_ == 0 && passing_stacks_.empty()) || CallStage::done();
  }

 private:
  std::uint64_t left_;
  std::unordered_set<std::uint64_t> passing_stacks_;
};

}  // namespace

std::unique_ptr<CallSink> make_count_filter(std::uint64_t count, CallSink& next) {
  return std::make_unique<CountFilter>(count, next);
}

}  // namespace utrace::analysis
