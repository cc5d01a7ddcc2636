#include "cli/commands/handler_finder.h"

#include <algorithm>
#include <map>

#include "analysis/matching/call_matcher.h"
#include "analysis/why/handler_choice.h"
#include "base/text.h"
#include "cli/notes.h"
#include "cli/progress_line.h"
#include "live/live_source.h"
#include "live/sample_source.h"

namespace utrace::cli {
namespace {

using analysis::why::Candidate;

// One of the two short runs. It ends once it has seen enough, or else after a few seconds.
class Glance : public analysis::CallSink {
 public:
  void on_begin(const analysis::Call&) override {}
  void on_end(const analysis::Call&) override {}
  void on_event(const trace::Event& event) override {
    const auto* tick = std::get_if<trace::Tick>(&event);
    if (tick == nullptr) return;
    progress_.show("looking for the function that handles requests", 0, 0);
    done_ |= tick->time_ns >= 4 * kSecond || (tick->time_ns >= kSecond / 2 && has_enough());
  }
  bool done() const override { return done_; }
  Result<> finish() override { return {}; }

  Result<> run(Result<std::unique_ptr<trace::EventSource>> opened) {
    const auto source = UTRACE_TRY(std::move(opened));
    const auto matcher = analysis::make_call_matcher(catalog_, *this);
    UTRACE_TRY(source->run(*matcher));
    progress_.clear();
    if (!done_) return fail("the run ended before a handler was found: name one with -F");
    return {};
  }

 protected:
  const trace::Catalog& catalog() const { return catalog_; }

 private:
  virtual bool has_enough() const = 0;

  trace::Catalog catalog_;
  ProgressLine progress_;
  bool done_ = false;
};

class SurveyGlance final : public Glance {
 public:
  void on_event(const trace::Event& event) override {
    if (const auto* activity = std::get_if<trace::Activity>(&event)) add(*activity);
    Glance::on_event(event);
  }
  std::vector<Candidate> candidates() const { return survey_.candidates(); }
  bool is_in_library(const Candidate& candidate) const {
    return libraries_.contains(candidate.name);
  }
  const std::string& library_of(const Candidate& candidate) const {
    return libraries_.at(candidate.name);
  }

 private:
  bool has_enough() const override { return survey_.work_ns() >= 100 * kMillisecond; }
  void add(const trace::Activity& activity) {
    survey_.add(activity);
    if (activity.stack == 0) return;
    for (const trace::KnownFrame* frame : catalog().stack(activity.stack)->frames) {
      if (!frame->foreign && frame->module.find(".so") != std::string::npos)
        libraries_.try_emplace(frame->name, frame->module.substr(frame->module.rfind('/') + 1));
    }
  }

  analysis::why::WorkSurvey survey_{catalog()};
  std::map<std::string, std::string> libraries_;  // by a function's name
};

class TrialGlance final : public Glance {
 public:
  explicit TrialGlance(std::vector<Candidate>& candidates) : candidates_(candidates) {}

  void on_end(const analysis::Call& call) override {
    const auto found =
        std::ranges::find(candidates_, catalog().function(call.function).name, &Candidate::name);
    if (found != candidates_.end() && call.timed()) ++found->returns;
  }

 private:
  bool has_enough() const override {
    const Candidate* chosen = analysis::why::choose_handler(candidates_);
    return chosen != nullptr && chosen->returns >= 20;
  }

  std::vector<Candidate>& candidates_;
};

Result<Candidate> find_handler(live::RunOptions options) {
  options.duration_ns.reset();
  options.kernel_events = {};
  live::RunOptions sampling = options;
  sampling.kernel_events.watched.activities = true;
  SurveyGlance survey;
  UTRACE_TRY(survey.run(live::open_sample_source(std::move(sampling))));
  std::vector<Candidate> candidates = survey.candidates();
  if (candidates.empty()) {
    return fail(
        "no handler was found, as none of the program's own functions ran, or they have no names: "
        "send it requests meanwhile, or name the handler with -F (profile --sample shows what "
        "runs)");
  }
  if (options.search.modules.empty() &&
      std::ranges::all_of(candidates, [&](auto& one) { return survey.is_in_library(one); })) {
    return fail(
        "no handler was found, as only functions of libraries ran or have names, such as {}: if "
        "the program is stripped, install its debug symbols, and else add --module {}",
        candidates.front().name, survey.library_of(candidates.front()));
  }
  options.search.match = "glob";
  for (const Candidate& candidate : candidates) options.search.include.push_back(candidate.name);
  UTRACE_TRY(TrialGlance(candidates).run(live::open_live_source(std::move(options))));
  if (const Candidate* chosen = analysis::why::choose_handler(candidates)) return *chosen;
  return fail(
      "no handler was found, as {} and the other functions that do the work seldom return: name "
      "one with -F, or if the program hangs, see utrace backtrace",
      candidates.front().name);
}

}  // namespace

Result<> prepare_for_why(Request& request) {
  request.needs.futures = true;
  if (!request.input_path.empty()) return {};
  request.needs.activities = request.needs.arguments = request.needs.source_lines = true;
  request.needs.follow_pointers = true;
  if (!request.live.include().empty()) return {};
  if (!request.command.empty())
    return fail_usage(
        "utrace cannot find the handler of a command that it starts: name the function to explain "
        "with -F");
  const Candidate handler = UTRACE_TRY(find_handler(request.live.run_options({})));
  print_note(
      fmt::format("the handler seems to be {}, which does {:.0f}% of the work; if that is wrong, "
                  "name it with -F",
                  handler.name, 100 * std::min(handler.work, 1.0)));
  request.live.include_only(handler.name);
  return {};
}

}  // namespace utrace::cli
