#include "plan/x86_64/return_sites.h"

#include <algorithm>
#include <map>
#include <set>

#include "plan/code/entry_site.h"
#include "plan/code/stack_flow.h"

namespace utrace::plan {
namespace {

using symbolizer::Effects;
using symbolizer::Mention;
using symbolizer::RegisterSet;
using symbolizer::set_of;

// Each site costs the target a private copy of its page, and each caller must be decoded. These
// keep that to a few megabytes a function, and to about a tenth of a second in all.
constexpr std::size_t kMaxCallers = 512;
constexpr std::uint64_t kMaxCallerBytes = 4 << 20;
constexpr Body::Index kMaxReturnSlide = 12;

// A place where a return can be seen, and what the caller has changed on its way there.
struct ReturnStep {
  Site site;
  RegisterSet written = 0;
  bool stored = false;

  bool keeps(const Reads& reads) const {
    return (written & reads.registers) == 0 && !(stored && reads.memory);
  }
};

// The registers that hold the result after the instruction.
RegisterSet holders_after(RegisterSet holders, const Effects& effects) {
  const bool copies = effects.operation == Effects::Operation::move && effects.size == 8 &&
                      effects.destination != Register::none && effects.source != Register::none &&
                      (holders & set_of(effects.source)) != 0;
  return (holders & ~effects.writes) | (copies ? set_of(effects.destination) : 0);
}

// Up to the first emulated instruction, while only that call's return leads there. A probe where
// other paths join would trap on those too.
std::vector<ReturnStep> steps_after(const Body& body, Body::Index call,
                                    std::span<const Body::Index> entered_at,
                                    const PlanOptions& options) {
  std::vector<ReturnStep> steps;
  if (body.opaque_targets) return steps;
  ReturnStep step;
  RegisterSet holders = set_of(Register::rax);
  StackState stack{0, std::nullopt};
  const std::size_t end = std::min<std::size_t>(body.code.size(), call + 1 + kMaxReturnSlide);
  for (Body::Index index = call + 1; index < end && !is_join(body, index, entered_at); ++index) {
    const Instruction& instruction = body.code[index];
    if (options.can_probe(instruction)) {
      step.site = options.site_on(instruction);
      step.site.past_return = raw(instruction.address) - raw(body.code[call].end());
      step.site.slot.offset = static_cast<std::int32_t>(-8 - *stack.sp);
      step.site.exit = ExitRole{.result = {{static_cast<Register>(std::countr_zero(holders))}}};
      steps.push_back(step);
    }
    if (options.is_emulated(instruction) || instruction.flow != Flow::next) break;
    const Effects effects = body.effects(index);
    holders = holders_after(holders, effects);
    stack = stack.after(instruction, effects);
    const bool framed = effects.memory && keeps_frame_pointer(body);
    if (!is_uneventful(effects, framed) || holders == 0 || !stack.sp ||
        std::abs(*stack.sp) > 1 << 30) {
      break;
    }
    step.written |= effects.writes;
    step.stored |= stores(effects);
  }
  return steps;
}

// The best that `steps_after` can find there, without decoding all of the caller.
bool may_reach_emulated(const CodeMap& file, VirtualAddress next, const PlanOptions& options) {
  for (Body::Index left = kMaxReturnSlide; left > 0; --left) {
    const Bytes code = file.bytes_at(next);
    const auto instruction = file.instructions->decode(code, next);
    if (!instruction || options.is_emulated(*instruction)) return true;
    if (instruction->flow != Flow::next ||
        !is_uneventful(file.instructions->effects(code, next), true))
      break;
    next = instruction->end();
  }
  return false;
}

// Hand-written code can keep data after a call, and have the callee return past that.
bool returns_plainly(const CodeMap& file, const ReturnRequest& function) {
  std::vector<VirtualAddress> starts = function.plan->tail_callees;
  starts.push_back(function.code.start);
  return std::ranges::all_of(starts, [&](VirtualAddress start) {
    const auto body = decode_flow(file, file.code_around(start).value_or(function.code));
    return body && leaves_return_address_alone(*body);
  });
}

// To the emulated instruction if `reads` survive that far, else to the first that can be stepped.
ReturnRun run_for(const std::vector<ReturnStep>& steps, const Reads& reads) {
  const bool slides = steps.back().site.probing == Probing::emulated && steps.back().keeps(reads);
  ReturnRun run;
  for (const ReturnStep& step : std::span(steps).first(slides ? steps.size() : 1)) {
    if (step.keeps(reads)) run.push_back(step.site);
  }
  return run;
}

// As if each return were as likely as the next. One on the entry's instruction shares its step.
double stepped_share(const FunctionPlan& plan) {
  double returns = 0;
  double steps = 0;
  for (const Site& site : plan.exits) {
    if (site.exit->tail_call) continue;
    returns += 1;
    steps += site.probing == Probing::stepped && site.address != plan.entry.address ? 1 : 0;
  }
  return steps == 0 ? 0 : steps / returns;
}

class CallerSearch {
 public:
  CallerSearch(const CodeMap& file, const ReturnRules& rules, const PlanOptions& options)
      : file_(file), rules_(rules), options_(options) {}

  void find(std::span<const ReturnRequest> traced) {
    std::set<VirtualAddress> stepping;
    for (const ReturnRequest& function : traced) {
      if (stepped_share(*function.plan) > 0) stepping.insert(function.code.start);
    }
    for (const VirtualAddress start : rules_.called_from_outside) stepping.erase(start);
    const std::vector starts(stepping.begin(), stepping.end());
    std::vector<Mention> mentions = file_.mentions_of(starts);
    drop_hopeless(traced, mentions);
    for (const auto& [start, branches] : affordable(mentions)) {
      // One call that cannot be covered has already ruled such a function out.
      const auto is_ruled_out = [&](const Mention& branch) {
        return !callers_[branch.target].complete;
      };
      if (std::ranges::all_of(branches, is_ruled_out)) continue;
      const auto body = decode_flow(file_, *body_of(branches.front()));
      const auto entered_at = body ? entered_from_cold_parts(*body) : std::vector<Body::Index>();
      for (const Mention& branch : branches) {
        if (!body || !add(*body, entered_at, branch)) callers_[branch.target].complete = false;
      }
    }
  }

  // Through the functions that tail-call it too, which must be traced: their other calls trap at
  // these sites as well.
  std::vector<ReturnRun> runs_of(const ReturnRequest& function) const {
    std::vector<ReturnRun> runs;
    std::set<VirtualAddress> seen = {function.code.start};
    for (std::vector<VirtualAddress> pending = {function.code.start}; !pending.empty();) {
      const auto found = callers_.find(pending.back());
      pending.pop_back();
      if (found == callers_.end() || !found->second.complete) return {};
      const Callers& callers = found->second;
      if (callers.calls.empty() && callers.tail_callers.empty()) return {};
      for (const std::vector<ReturnStep>& steps : callers.calls) {
        runs.push_back(run_for(steps, function.reads));
        if (runs.back().empty() || runs.size() > kMaxCallers) return {};
      }
      for (const VirtualAddress caller : callers.tail_callers) {
        if (seen.insert(caller).second) pending.push_back(caller);
      }
    }
    return runs;
  }

 private:
  struct Callers {
    bool complete = true;
    std::vector<std::vector<ReturnStep>> calls;
    std::vector<VirtualAddress> tail_callers;
  };
  using BranchesByBody = std::map<VirtualAddress, std::vector<Mention>>;

  // Where the callers would step as often as the function does. One with tail calls stays, as its
  // callers may serve its callees.
  void drop_hopeless(std::span<const ReturnRequest> traced, std::vector<Mention>& mentions) const {
    std::set<VirtualAddress> hopeless;
    for (const ReturnRequest& function : traced) {
      const VirtualAddress start = function.code.start;
      const std::span own(std::ranges::lower_bound(mentions, start, {}, &Mention::target),
                          std::ranges::upper_bound(mentions, start, {}, &Mention::target));
      const auto is_call = [&](const Mention& one) {
        constexpr std::uint8_t kCall = 0xe8;
        const Bytes code = one.branch_end ? file_.bytes_at(*one.branch_end + -5) : Bytes();
        return !code.empty() && code.front() == kCall;
      };
      if (!function.plan->tail_callees.empty() || own.size() > kMaxCallers ||
          !std::ranges::all_of(own, is_call))
        continue;
      const auto stepped = std::ranges::count_if(own, [&](const Mention& call) {
        return !may_reach_emulated(file_, *call.branch_end, options_);
      });
      if (stepped >= stepped_share(*function.plan) * own.size())
        hopeless.insert(function.code.start);
    }
    std::erase_if(mentions, [&](const Mention& one) { return hopeless.contains(one.target); });
  }

  // The functions with the fewest callers come first.
  BranchesByBody affordable(const std::vector<Mention>& mentions) const {
    std::vector<std::span<const Mention>> functions;
    for (auto first = mentions.begin(), last = first; first != mentions.end(); first = last) {
      last = std::ranges::upper_bound(first, mentions.end(), first->target, {}, &Mention::target);
      const bool address_taken = !first->branch_end;
      if (!address_taken && std::size_t(last - first) <= kMaxCallers)
        functions.emplace_back(first, last);
    }
    std::ranges::stable_sort(functions, {}, &std::span<const Mention>::size);
    BranchesByBody bodies;
    std::uint64_t bytes = 0;
    std::size_t sites = 0;
    for (const std::span<const Mention> branches : functions) {
      const auto in_known_code = [&](const Mention& branch) { return body_of(branch).has_value(); };
      if (!std::ranges::all_of(branches, in_known_code)) continue;
      sites += branches.size();
      if (sites > options_.return_sites || bytes > kMaxCallerBytes) break;
      for (const Mention& branch : branches) {
        const CodeRange body = *body_of(branch);
        if (!bodies.contains(body.start)) bytes += body.size;
        bodies[body.start].push_back(branch);
      }
    }
    return bodies;
  }

  std::optional<CodeRange> body_of(const Mention& branch) const {
    return file_.code_around(*branch.branch_end + -1);
  }

  // A cold part or a handler can jump back to just after a call. It need not have a symbol, so this
  // looks at all the code that the body jumps to.
  std::vector<Body::Index> entered_from_cold_parts(const Body& body) {
    std::vector<Body::Index> entered;
    std::set<VirtualAddress> seen;
    for (const Body::Departure& out : body.departures) {
      const auto range = out.to ? file_.code_around(*out.to) : std::nullopt;
      if (!range || !seen.insert(range->start).second) continue;
      const auto [known, is_new] = departures_.try_emplace(range->start);
      if (is_new) known->second = decode_flow(file_, *range).value_or(Body{}).departures;
      for (const Body::Departure& back : known->second) {
        if (const auto index = back.to ? body.index_of(*back.to) : std::nullopt)
          entered.push_back(*index);
      }
    }
    return entered;
  }

  // False where a return to there cannot be seen.
  bool add(const Body& body, std::span<const Body::Index> entered_at, const Mention& branch) {
    const auto found =
        std::ranges::lower_bound(body.code, *branch.branch_end, {}, &Instruction::end);
    if (found == body.code.end() || found->end() != branch.branch_end) return true;  // by chance
    const bool indirect = found->flow == Flow::indirect_call || found->flow == Flow::indirect_jump;
    if ((indirect ? file_.slot_target(found->target) : found->target) != branch.target) return true;
    Callers& callers = callers_[branch.target];
    if (found->flow != Flow::call && found->flow != Flow::indirect_call) {
      if (body.range.start != branch.target) callers.tail_callers.push_back(body.range.start);
      return true;
    }
    const auto& steps = callers.calls.emplace_back(
        steps_after(body, found - body.code.begin(), entered_at, options_));
    if (steps.empty()) return false;
    const Body::Index last = *body.index_of(steps.back().site.address);
    return !rules_.may_probe ||
           rules_.may_probe({found->address, raw(body.code[last].end()) - raw(found->address)});
  }

  const CodeMap& file_;
  const ReturnRules& rules_;
  const PlanOptions& options_;
  std::map<VirtualAddress, Callers> callers_;
  std::map<VirtualAddress, std::vector<Body::Departure>> departures_;  // by body
};

}  // namespace

std::vector<std::vector<ReturnRun>> plan_returns(const CodeMap& file,
                                                 std::span<const ReturnRequest> traced,
                                                 const ReturnRules& rules,
                                                 const PlanOptions& options) {
  std::vector<std::vector<ReturnRun>> plans(traced.size());
  if (!options.probes_callers()) return plans;
  CallerSearch search(file, rules, options);
  search.find(traced);
  for (std::size_t index = 0; index < traced.size(); ++index) {
    const FunctionPlan& own = *traced[index].plan;
    std::vector<ReturnRun> runs = search.runs_of(traced[index]);
    const auto stepped = std::ranges::count_if(
        runs, [](const ReturnRun& run) { return run.back().probing == Probing::stepped; });
    if (static_cast<double>(stepped) < stepped_share(own) * static_cast<double>(runs.size()) &&
        returns_plainly(file, traced[index]))
      plans[index] = std::move(runs);
  }
  return plans;
}

}  // namespace utrace::plan
