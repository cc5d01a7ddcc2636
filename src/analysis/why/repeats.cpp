#include "analysis/why/repeats.h"

#include <algorithm>
#include <cmath>

#include "analysis/why/groups.h"
#include "base/units.h"

namespace utrace::analysis::why {
namespace {

constexpr std::size_t kMostUsualCounted = 5000;

struct Counted {
  std::vector<Count> counts;  // for each call of the handler
  std::uint64_t total = 0;
};

// So many calls may be just what makes the budget pause the probes. A slow call's count up to then
// is a lower bound, which is enough.
Counted count_calls(const Evidence& evidence, trace::FunctionId function,
                    std::span<const CallIndex> calls, bool is_slow) {
  Counted counted;
  for (const CallIndex index : calls) {
    const HandlerCall& call = evidence.calls()[index];
    if (!evidence.was_probed(function, call.start_ns, is_slow ? call.start_ns : call.end_ns))
      continue;
    std::uint64_t count = 0;
    for (const CalleeTally& tally : evidence.tallies_of(index))
      count += evidence.callees()[tally.callee].function == function ? tally.calls : 0;
    if (count == 0 && is_slow) continue;
    counted.counts.push_back({count, !evidence.was_probed(function, call.start_ns, call.end_ns)});
    counted.total += count;
    if (counted.counts.size() == kMostUsualCounted) break;
  }
  return counted;
}

// The times come from the samples, as those of a short function's probes would be mostly their own.
std::optional<Repeats> repeats_of(const Evidence& evidence, const Cause& cause, const Step& step,
                                  std::span<const CallIndex> usual) {
  for (const trace::FunctionInfo& function : evidence.catalog().functions()) {
    if (function.name != step.name || (step.address != 0 && function.address != step.address) ||
        (function.kind == trace::FunctionKind::counted && function.loops_to_entry))
      continue;
    const Counted in_slow = count_calls(evidence, function.id, cause.calls, true);
    const Counted in_usual = count_calls(evidence, function.id, usual, false);
    if (in_slow.counts.empty() || in_usual.counts.size() < Groups::kFewestUsual) continue;
    const Count typical = median_count(in_slow.counts);
    Repeats repeats{
        static_cast<double>(typical.value),
        static_cast<double>(in_usual.total) / static_cast<double>(in_usual.counts.size())};
    const double slow_ns =
        static_cast<double>(cause.typical_ns) + step.usual_ns - cause.path.back().usual_ns;
    repeats.slow_each_ns = static_cast<std::uint64_t>(std::max(slow_ns, 0.0) / repeats.in_slow);
    if (in_usual.total > 0)
      repeats.usual_each_ns = static_cast<std::uint64_t>(step.usual_ns / repeats.in_usual);
    repeats.is_lower_bound = typical.is_cut_short;
    return repeats;
  }
  return std::nullopt;
}

// Both times are estimates, so the time may seem to grow a little, if the count grows far more.
bool is_only_more_often(const Repeats& repeats, std::size_t usual_calls) {
  if (repeats.in_usual == 0 || repeats.in_slow < 2 * repeats.in_usual + 2) return false;
  // All its usual calls together could take this long and have no sample.
  constexpr double kUnsampledNs = 2.0 * kMillisecond;
  const double usual_each_ns = static_cast<double>(repeats.usual_each_ns) +
                               kUnsampledNs / (repeats.in_usual * static_cast<double>(usual_calls));
  return static_cast<double>(repeats.slow_each_ns) / usual_each_ns <=
         std::max(2.0, std::sqrt(repeats.in_slow / std::max(repeats.in_usual, 1.0)));
}

bool leads_through(const Path& path, const Path& start) {
  return path.size() >= start.size() && std::ranges::equal(std::span(path).first(start.size()),
                                                           start, {}, &Step::name, &Step::name);
}

}  // namespace

void weigh_repeats(const Evidence& evidence, std::span<const CallIndex> usual,
                   std::vector<Cause>& causes) {
  std::ranges::stable_sort(causes, std::greater(), &Cause::excess_ns);
  std::vector<Cause> weighed;
  for (Cause& cause : causes) {
    const auto covering = std::ranges::find_if(weighed, [&](const Cause& earlier) {
      return earlier.kind == Cause::Kind::calls && leads_through(cause.path, earlier.path);
    });
    if (covering != weighed.end() && cause.kind != Cause::Kind::lock) {
      covering->excess_ns += cause.excess_ns;
      continue;
    }
    const bool may_repeat = cause.kind == Cause::Kind::cpu || cause.kind == Cause::Kind::blocked;
    for (std::size_t depth = 1; may_repeat && depth < cause.path.size(); ++depth) {
      cause.repeats = repeats_of(evidence, cause, cause.path[depth], usual);
      if (!cause.repeats || !is_only_more_often(*cause.repeats, usual.size())) continue;
      cause.kind = Cause::Kind::calls;
      cause.path.resize(depth + 1);
      cause.library.clear();
    }
    weighed.push_back(std::move(cause));
  }
  causes = std::move(weighed);
}

}  // namespace utrace::analysis::why
