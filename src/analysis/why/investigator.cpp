#include "analysis/why/investigator.h"

#include <algorithm>
#include "analysis/why/failures.h"
#include "base/units.h"

namespace utrace::analysis::why {
namespace {

using More = trace::ProbeControl::More;

constexpr std::uint64_t kShortestWatchNs = 2 * kSecond;
// Waits for a CPU are everywhere, and must not end the run before a rarer cause has shown.
constexpr std::uint64_t kPatientWatchNs = 10 * kSecond;
constexpr std::size_t kCallsToBeSure = 20;
constexpr std::size_t kCallsToCount = 6;
constexpr int kCallsToMeet = 4;
constexpr std::uint64_t kLongestCountingNs = 4 * kSecond;
constexpr std::size_t kMostCountedFunctions = 32;
// A callee's probes are live a moment after they were asked for.
constexpr std::uint64_t kAttachNs = 100 * kMillisecond;
// With fewer failures, a callee that explains them all might not yet stand out.
constexpr std::size_t kFailuresToClear = 6;

bool can_be_counted(const Cause& cause) {
  return cause.kind == Cause::Kind::cpu || cause.kind == Cause::Kind::blocked ||
         cause.kind == Cause::Kind::calls;
}

}  // namespace

Investigator::Investigator(const trace::Catalog& catalog, trace::ProbeControl* control,
                           Inquiry inquiry)
    : catalog_(catalog),
      control_(control),
      inquiry_(std::move(inquiry)),
      evidence_(catalog),
      collector_(evidence_, inquiry_.filter) {}

void Investigator::on_event(const trace::Event& event) {
  collector_.on_event(event);
  if (const auto* activity = std::get_if<trace::Activity>(&event)) note_callees(*activity);
  const auto* function = std::get_if<trace::FunctionInfo>(&event);
  if (function != nullptr && function->on_request && control_ == nullptr)
    callees_[last_opened_].insert(function->id);
  const auto* tick = std::get_if<trace::Tick>(&event);
  if (tick == nullptr || done_) return;
  now_ns_ = tick->time_ns;
  if (now_ns_ >= next_look_ns_) look();
  done_ |= (inquiry_.stops_when_sure && now_ns_ >= kLongestWatchNs) ||
           (inquiry_.on_result && evidence_.is_full());
}

void Investigator::look() {
  // A look takes time in step with the evidence, so they grow rarer.
  next_look_ns_ = now_ns_ + 200 * kMillisecond + evidence_.calls().size() * 10 * kMicrosecond;
  const bool of_errors = inquiry_.question.errors;
  if (evidence_.is_full()) {
    next_look_ns_ = ~std::uint64_t{0};
    drop_probes(counting_, [](auto) { return true; });
    return drop_probes(suspects_, [](auto) { return true; });
  }
  if (control_ == nullptr && !of_errors) return;
  const Diagnosis diagnosis = diagnose(evidence_, inquiry_.question, Depth::causes);
  const bool is_sure = of_errors ? descend(diagnosis) : confirm(diagnosis);
  if (inquiry_.also_errors) descend(diagnose(evidence_, {.errors = true}, Depth::causes));
  if (inquiry_.on_progress) inquiry_.on_progress(diagnosis, now_ns_);
  done_ = inquiry_.stops_when_sure && is_sure;
}

std::size_t Investigator::calls_since(const Cause& cause, std::uint64_t time_ns) const {
  return std::ranges::count_if(cause.calls, [&](CallIndex call) {
    return evidence_.calls()[call].start_ns >= time_ns + kAttachNs;
  });
}

void Investigator::drop_probes(std::set<trace::FunctionId>& probed,
                               const std::function<bool(trace::FunctionId)>& is_needless) {
  std::vector<trace::FunctionId> needless;
  std::ranges::copy_if(probed, std::back_inserter(needless), is_needless);
  for (const trace::FunctionId id : needless) probed.erase(id);
  if (!needless.empty()) control_->unprobe(needless);
}

// The budget may pause the very function that is called too often. Its bursts then meet few calls.
bool Investigator::has_counts_for(const Cause& cause) const {
  const auto was_met = [&](trace::FunctionId id) {
    return id >= catalog_.functions().size() ||
           std::ranges::count_if(cause.calls, [&](CallIndex index) {
             const std::uint64_t start_ns = evidence_.calls()[index].start_ns;
             return evidence_.was_probed(id, start_ns, start_ns);
           }) >= kCallsToMeet;
  };
  return calls_since(cause, counting_since_ns_) >= kCallsToCount &&
         (now_ns_ >= counting_since_ns_ + kLongestCountingNs ||
          std::ranges::all_of(counting_, was_met));
}

bool Investigator::confirm(const Diagnosis& diagnosis) {
  std::vector<std::uint64_t> addresses;
  for (const Cause& cause : diagnosis.causes) {
    for (std::size_t depth = 1; can_be_counted(cause) && depth < cause.path.size(); ++depth) {
      const std::uint64_t address = cause.path[depth].address;
      if (address != 0 && counted_addresses_.size() < kMostCountedFunctions &&
          counted_addresses_.insert(address).second)
        addresses.push_back(address);
    }
  }
  if (!addresses.empty()) {
    // An entry alone tells neither of a failure, nor which future made the call.
    const bool needs_calls = inquiry_.also_errors || catalog_.has_spans(diagnosis.handler);
    const auto added = control_->probe_more(diagnosis.handler,
                                            needs_calls ? More::calls : More::entries, addresses);
    if (added) counting_.insert(added->begin(), added->end());
    counting_since_ns_ = now_ns_;
    return false;
  }
  const auto counted = std::ranges::find_if(diagnosis.causes, can_be_counted);
  const bool has_counted = counted == diagnosis.causes.end()
                               ? now_ns_ >= counting_since_ns_ + kPatientWatchNs
                               : has_counts_for(*counted);
  if (has_counted) drop_probes(counting_, [](auto) { return true; });

  const auto own = std::ranges::find_if(diagnosis.causes,
                                        [](const Cause& cause) { return !cause.is_background; });
  if (diagnosis.causes.empty() || !counting_.empty() || now_ns_ < kShortestWatchNs) return false;
  if (own == diagnosis.causes.end()) return now_ns_ >= 2 * kPatientWatchNs;
  return own->calls.size() >= (now_ns_ < kPatientWatchNs ? kCallsToBeSure : kCallsToBeSure / 2);
}

void Investigator::note_callees(const trace::Activity& activity) {
  const bool follows_errors = inquiry_.question.errors || inquiry_.also_errors;
  if (!follows_errors || activity.stack <= last_stack_seen_) return;
  last_stack_seen_ = activity.stack;
  const trace::KnownFrame* callee = nullptr;
  for (const trace::KnownFrame* frame : catalog_.stack(activity.stack)->frames) {
    if (frame->inlined || frame->foreign) continue;
    if (callee != nullptr && callee->module == frame->module)
      seen_callees_[frame->function_address].insert(callee->function_address);
    callee = frame;
  }
}

void Investigator::open_up(trace::FunctionId function) {
  opened_ns_[function] = now_ns_;
  last_opened_ = function;
  if (control_ != nullptr) probe_callees(function);
}

void Investigator::probe_callees(trace::FunctionId function) {
  const std::set<std::uint64_t>& seen = seen_callees_[catalog_.function(function).address];
  const auto added = control_->probe_more(function, More::callees, {seen.begin(), seen.end()});
  if (!added) return;
  suspects_.insert(added->begin(), added->end());
  callees_[function].insert(added->begin(), added->end());
}

std::size_t Investigator::calls_watched(const Cause& cause, trace::FunctionId callee) const {
  if (callee >= catalog_.functions().size()) return 0;
  return std::ranges::count_if(cause.calls, [&](CallIndex index) {
    const HandlerCall& call = evidence_.calls()[index];
    return evidence_.was_probed(callee, call.start_ns, call.end_ns);
  });
}

// A callee that the budget paused at once may have no calls in the evidence at all.
void Investigator::mark_unwatched(Cause& cause) const {
  const auto callees = callees_.find(cause.functions.back());
  if (callees == callees_.end()) return;
  cause.may_lie_deeper |= std::ranges::any_of(callees->second, [&](trace::FunctionId id) {
    return id < catalog_.functions().size() && may_fail(catalog_.function(id)) &&
           calls_watched(cause, id) < Groups::kFewestSlow;
  });
}

bool Investigator::descend(Diagnosis diagnosis) {
  if (diagnosis.slow_calls == 0) return false;
  for (Cause& cause : diagnosis.causes) mark_unwatched(cause);
  // Where one path has all the failures, the budget is better spent on what is still in doubt.
  const Cause* only = diagnosis.causes.size() == 1 && diagnosis.causes[0].share > 0.99
                          ? diagnosis.causes.data()
                          : nullptr;
  drop_probes(suspects_, [&](trace::FunctionId id) {
    if (id >= catalog_.functions().size()) return false;
    return !may_fail(catalog_.function(id)) || (only != nullptr && id != only->functions.back() &&
                                                calls_watched(*only, id) >= kFailuresToClear);
  });
  std::set<trace::FunctionId> innermost;
  std::vector<trace::FunctionId> unopened;
  bool is_sure = !diagnosis.causes.empty();
  for (const Cause& cause : diagnosis.causes) {
    innermost.insert(cause.functions.back());
    const auto opened = opened_ns_.find(cause.functions.back());
    if (opened == opened_ns_.end()) unopened.push_back(cause.functions.back());
    if (cause.may_lie_deeper && control_ != nullptr &&
        reopened_.insert(cause.functions.back()).second)
      probe_callees(cause.functions.back());
    is_sure &= !cause.may_lie_deeper && opened != opened_ns_.end() &&
               calls_since(cause, opened->second) >= kFailuresToClear;
  }
  if (!opened_ns_.contains(diagnosis.handler)) unopened = {diagnosis.handler};
  if (is_sure || (!unopened.empty() && only != nullptr))
    drop_probes(suspects_, [&](trace::FunctionId id) { return !innermost.contains(id); });
  for (const trace::FunctionId function : unopened) open_up(function);
  return is_sure && now_ns_ >= kShortestWatchNs;
}

void Investigator::mark_unfinished(Diagnosis& diagnosis) const {
  for (Cause& cause : diagnosis.causes) {
    mark_unwatched(cause);
    const auto opened = opened_ns_.find(cause.functions.back());
    cause.may_lie_deeper |=
        opened == opened_ns_.end() || calls_since(cause, opened->second) < Groups::kFewestSlow;
  }
  // That the handler fails is no news.
  std::erase_if(diagnosis.causes,
                [](const Cause& cause) { return cause.may_lie_deeper && cause.path.size() == 1; });
  if (diagnosis.verdict == Diagnosis::Verdict::causes && diagnosis.causes.empty())
    diagnosis.verdict = Diagnosis::Verdict::too_few_calls;
}

Result<> Investigator::finish() {
  if (!inquiry_.on_result) return {};
  Diagnosis diagnosis = diagnose(evidence_, inquiry_.question, Depth::everything);
  if (diagnosis.of_errors) mark_unfinished(diagnosis);
  diagnosis.is_cut_short = evidence_.is_full();
  for (const trace::FunctionInfo& function : catalog_.functions()) {
    if (diagnosis.handler == trace::kNoFunction && collector_.may_be_handler(function.id))
      diagnosis.handler = function.id;
  }
  return inquiry_.on_result(diagnosis);
}

}  // namespace utrace::analysis::why
