#include "plan/code/inlined/inline_planner.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/arm64/registers.h"
#include "plan/code/inlined/inline_callees.h"
#include "plan/code/inlined/inline_doubts.h"
#include "plan/code/inlined/inline_polls.h"
#include "symbolizer/future.h"

namespace utrace::plan {
namespace {

using symbolizer::InlinedFunction;
using trace::CopyTracing;

struct InlineContext {
  const symbolizer::Binary& binary;
  const CodeMap& file;
  const std::vector<InlinedFunction>& functions;
  const InlineRules& rules;
  symbolizer::InlineReader reader{binary};
  CalleeOf callee_of = callee_classifier(binary, file);
  std::vector<CopyPlan> plans;
};

using PollRole = symbolizer::InlinedPoll::Role;

// `future` is described as if it lay where a register points.
std::shared_ptr<const symbolizer::Future> future_at(symbolizer::Future future, Register base,
                                                    std::int64_t state_displacement) {
  const std::int64_t displacement = state_displacement - future.layout.futures[0].state_offset;
  if (displacement < 0) return nullptr;
  future.layout.address =
      base == Register::rsp
          ? ValueRegister::top
          : arm64::value_register(arm64::common_number(static_cast<unsigned>(base)));
  future.layout.displacement = displacement;
  for (ValueLayout& argument : future.arguments) {
    for (ValuePiece& piece : argument.pieces) {
      piece.base = future.layout.address;
      piece.path.front() += static_cast<std::int32_t>(displacement);
    }
  }
  return std::make_shared<const symbolizer::Future>(std::move(future));
}

class HostPlanner {
 public:
  HostPlanner(InlineContext& context, VirtualAddress entry)
      : context_(context),
        entry_(entry),
        host_(context.reader.host(entry)),
        function_(context.binary.function_around(entry).value_or(symbolizer::Function())),
        flow_(host_flow(context.file, host_, context.callee_of)) {
    if (!flow_ || !context.rules.obstacle_in) return;
    for (const Body& part : flow_->parts) {
      if (const auto obstacle = context.rules.obstacle_in(part.range)) {
        flow_ = tl::unexpected(*obstacle);
        return;
      }
    }
  }

  // `wanted` gives each copy's function.
  void plan(std::map<symbolizer::CopyKey, std::size_t> wanted) {
    for (std::uint32_t scope = 1; scope < host_.scopes.size(); ++scope) {
      if (const auto found = wanted.extract(host_.scopes[scope].key))
        examine(scope, found.mapped());
    }
    heed_stray_marks();
    for (auto& [scope, copy] : copies_) add_plan(scope, copy);
    // Other units describe the same host again; or else they describe one that was folded into it.
    if (!is_shared()) return;
    for (const auto& [key, function] : wanted) {
      context_.plans.push_back({.function = function,
                                .reason = describe(Doubt::shared_host),
                                .place = {.function = function_.name}});
    }
  }

 private:
  struct Copy {
    std::size_t function = 0;
    CopyRegion region;
    CopyFacts facts;
    Doubt doubt = Doubt::none;
    bool taken = false;
    std::optional<std::size_t> plan;  // once it has probes
    const symbolizer::InlinedPoll* poll = nullptr;
  };

  bool is_shared() const {
    return std::ranges::any_of(function_.aliases,
                               [&](auto& name) { return name != function_.name; });
  }

  void examine(std::uint32_t scope, std::size_t index) {
    Copy& copy = copies_[scope] = {index};
    const InlinedFunction& function = context_.functions[index];
    const symbolizer::CopyKey key = host_.scopes[scope].key;
    if (const auto poll = function.polls.find(key); poll != function.polls.end())
      copy.poll = &poll->second;
    if (!flow_) return;
    copy.region = copy_region(*flow_, host_.scopes, scope);
    copy.taken =
        !copy.region.nodes.empty() && (copy.region.has_call || copy.region.has_loop ||
                                       function.named_exactly || context_.rules.every_copy);
    if (!copy.taken) return;
    copy.facts = {host_.scopes[scope].merged, is_shared(), function.function.is_async_body,
                  context_.reader.has_changing_constant(key),
                  context_.reader.entry_marks(host_, key)};
    copy.doubt = doubt_about(*flow_, copy.region, copy.facts);
  }

  // A mark that leads into no copy is a call of which nothing is left. Instances of one template
  // have the same marks, so those tell which copies belong together.
  void heed_stray_marks() {
    std::map<std::vector<VirtualAddress>, std::vector<Copy*>> by_marks;
    for (auto& [scope, copy] : copies_) {
      if (copy.facts.entry_marks) by_marks[*copy.facts.entry_marks].push_back(&copy);
    }
    for (const auto& group : by_marks) {
      const bool all_placed = std::ranges::all_of(group.first, [&](VirtualAddress mark) {
        return std::ranges::any_of(
            group.second, [&](Copy* copy) { return leads_into(*flow_, copy->region, mark); });
      });
      for (Copy* copy : group.second) {
        if (!all_placed && copy->doubt == Doubt::none) copy->doubt = Doubt::unmarked;
      }
    }
  }

  // Where the outermost future's state cannot be read, those within it are mere polls too.
  std::optional<PollRole> role_of(const Copy& copy) const {
    if (copy.poll == nullptr) return std::nullopt;
    if (copy.poll->outermost && !reading_states_.contains(*copy.poll->outermost))
      return std::nullopt;
    return copy.poll->role;
  }

  // A poll that is seen in pieces would count as several calls.
  bool shows_whole_polls(std::size_t function) const {
    return std::ranges::all_of(copies_, [&](const auto& other) {
      const Copy& copy = other.second;
      return copy.function != function || copy.doubt == Doubt::none;
    });
  }

  void add_plan(std::uint32_t scope, Copy& copy) {
    const std::optional<PollRole> role = role_of(copy);
    if (role == PollRole::unneeded) return;
    const symbolizer::InlineScope& where = host_.scopes[scope];
    const VirtualAddress start = where.ranges.empty() ? entry_ : where.ranges.front().start;
    symbolizer::SourceLine called = context_.reader.call_position(where.key);
    CopyPlan plan{.function = copy.function,
                  .has_call = copy.region.has_call,
                  .place = {.function = function_.name,
                            .offset = function_.code.contains(start) ? raw(start) - raw(entry_) : 0,
                            .file = std::move(called.file),
                            .line = called.line}};
    if (!flow_) {
      plan.reason = describe(flow_.error());
    } else if (copy.region.nodes.empty()) {
      plan.reason = "no code is left of it";
    } else if (!copy.taken) {
      plan.reason = "it has no call or loop";
      plan.too_small = true;
    } else if (role == PollRole::awaited && !copy.poll->never_waits &&
               !shows_whole_polls(copy.function)) {
      plan.reason = "its polls cannot be told apart, so only the calls that wait are seen";
    } else if (role != PollRole::outermost || !choose_poll_probes(scope, copy, plan)) {
      choose_probes(scope, copy, plan);
      plan.awaited = role == PollRole::awaited;
      if (plan.awaited && plan.tracing == CopyTracing::calls) {
        plan.tracing = CopyTracing::skipped;
        plan.probes.clear();
      }
    }
    if (!plan.probes.empty()) {
      plan.parent = parent_of(scope);
      plan.place.inlined_callers = traced_callers(context_.reader.callers_of(host_, scope));
      copy.plan = context_.plans.size();
    }
    context_.plans.push_back(std::move(plan));
  }

  std::optional<std::size_t> parent_of(std::uint32_t scope) const {
    while ((scope = host_.scopes[scope].parent) != 0) {
      const auto found = copies_.find(scope);
      if (found != copies_.end() && found->second.plan) return found->second.plan;
    }
    return std::nullopt;
  }

  // One with no call or branch has its entry on arithmetic, which those around it must not follow.
  bool holds_plain_copy(std::uint32_t scope) const {
    return std::any_of(copies_.upper_bound(scope), copies_.lower_bound(host_.scopes[scope].end),
                       [&](const auto& inner) {
                         const Copy& copy = inner.second;
                         return copy.taken && !(*flow_)[*copy.region.anchors.begin()].is_fixed();
                       });
  }

  void choose_probes(std::uint32_t scope, const Copy& copy, CopyPlan& plan) {
    const bool early = context_.rules.arguments || holds_plain_copy(scope);
    if (!flow_->opaque && place(copy.region, early, plan)) {
      plan.tracing = copy.doubt == Doubt::none ? CopyTracing::exact : CopyTracing::approximate;
      plan.reason = describe(copy.doubt);
      plan.values = context_.reader.layouts(host_, scope, entry_moments(copy.region, plan));
      return;
    }
    plan.reason = flow_->opaque ? "its host jumps to places that are not known"
                                : "no probe can go on one of its ways in or out";
    if (!place(calls_only(*flow_, copy.region), false, plan)) return;
    plan.tracing = CopyTracing::calls;
    plan.values = context_.reader.layouts(host_, scope, {});
  }

  bool choose_poll_probes(std::uint32_t scope, const Copy& copy, CopyPlan& plan) {
    const std::uint32_t line = context_.functions[copy.function].declared.line;
    const auto found = flow_->opaque || is_shared()
                           ? std::nullopt
                           : poll_sites(*flow_, copy.region, line, context_.rules.probes);
    auto future = found ? future_at(*copy.poll->future, found->base, found->displacement) : nullptr;
    if (!future || !place(found->sites, plan)) return false;
    plan.tracing = CopyTracing::exact;
    plan.values = context_.reader.layouts(host_, scope, {});
    plan.values.syntax = ValueLayouts::Syntax::rust;
    if (context_.rules.arguments) plan.values.arguments = future->arguments;
    plan.future = std::move(future);
    reading_states_.insert(host_.scopes[scope].key);
    return true;
  }

  bool place(const CopyRegion& region, bool early, CopyPlan& plan) {
    const auto sites = copy_sites(*flow_, region, early, context_.rules.probes);
    return sites && place(*sites, plan);
  }

  bool place(const CopySites& sites, CopyPlan& plan) {
    std::vector<CopyProbe> probes;
    for (const CopyStep& step : sites.steps) {
      Site site = context_.rules.probes.site_on((*flow_)[step.at].instruction);
      const auto frame = flow_->frame_at(site.address, context_.reader.frame_at(site.address));
      if (!frame) return false;
      site.slot = {frame->base, frame->offset};
      probes.push_back({site, step.kind, step.condition});
    }
    plan.probes = std::move(probes);
    plan.loops_to_entry = sites.loops_to_entry;
    return true;
  }

  std::vector<symbolizer::InlineReader::Moment> entry_moments(const CopyRegion& region,
                                                              const CopyPlan& plan) const {
    std::vector<symbolizer::InlineReader::Moment> moments;
    const auto stores = [&](HostFlow::Index at) {
      const auto memory = flow_->effects(at).memory;
      return memory && memory->written &&
             (memory->base == Register::rsp || memory->base == Register::rbp);
    };
    for (const auto& [site, kind, condition] : plan.probes) {
      if (kind != CopyStep::Kind::enter || !context_.rules.arguments) continue;
      const HostFlow::Index at = *flow_->index_of(site.address);
      moments.push_back({site.address,
                         {site.slot.base, site.slot.offset},
                         region.owns((*flow_)[at]),
                         (*flow_)[run_from(*flow_, at, stores)].is_fixed()});
    }
    return moments;
  }

  InlineContext& context_;
  const VirtualAddress entry_;
  const symbolizer::InlineHost host_;
  const symbolizer::Function function_;
  OrSkip<HostFlow> flow_;
  std::map<std::uint32_t, Copy> copies_;  // by scope
  std::set<symbolizer::CopyKey> reading_states_;
};

}  // namespace

InlinePlan plan_copies(const symbolizer::Binary& binary, const CodeMap& file,
                       const std::vector<InlinedFunction>& functions, const InlineRules& rules) {
  std::map<VirtualAddress, std::map<symbolizer::CopyKey, std::size_t>> hosts;
  for (std::size_t index = 0; index < functions.size(); ++index) {
    for (const auto& [host, key] : functions[index].copies) hosts[host].emplace(key, index);
  }
  if (hosts.empty()) return {};
  InlineContext context{binary, file, functions, rules};
  for (auto& [entry, wanted] : hosts) HostPlanner(context, entry).plan(std::move(wanted));

  InlinePlan planned{std::move(context.plans), std::vector<CopyTally>(functions.size())};
  for (std::size_t index = 0; index < planned.copies.size(); ++index) {
    const CopyPlan& plan = planned.copies[index];
    CopyTally& tally = planned.tallies[plan.function];
    tally.copies.push_back(index);
    tally.traced |= !plan.probes.empty();
    if (plan.tracing == CopyTracing::exact) continue;
    tally.approximate |= !plan.probes.empty();
    planned.inexact_names.insert(functions[plan.function].function.name);
  }
  return planned;
}

}  // namespace utrace::plan
