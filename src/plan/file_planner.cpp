#include "plan/file_planner.h"

#include <algorithm>
#include <set>

#include "base/arm64/registers.h"
#include "plan/assembly.h"
#include "plan/known_callers.h"
#include "symbolizer/lines.h"
#include "symbolizer/machine.h"

namespace utrace::plan {
namespace {

constexpr std::size_t kMostVariants = 8;

Reads reads_of(const capture_program& program) {
  Reads reads;
  for (const capture_step& step : std::span(program.steps, program.step_count)) {
    const bool from_register = step.operation == CAPTURE_REGISTER;
    // The thread pointer leads to errno, by steps that each site adds.
    reads.memory |=
        step.operation >= CAPTURE_BYTES || (from_register && step.source == CAPTURE_THREAD_POINTER);
    const auto source = static_cast<ValueRegister>(step.source);
    if (from_register && (source < ValueRegister::ip || arm64::is_upper_register(source)))
      reads.registers |= symbolizer::registers_of({.base = source});
  }
  return reads;
}

}  // namespace

FilePlanner::FilePlanner(FileMatches found, ValuePlanner values, FileRules rules)
    : found_(std::move(found)), values_(std::move(values)), rules_(std::move(rules)) {
  subjects_.reserve(found_.matches.size());
  for (Match& match : std::exchange(found_.matches, {})) {
    if (subjects_at_.emplace(match.function.code.start, subjects_.size()).second)
      subjects_.push_back({std::move(match), next_index_++});
  }
  first_inlined_ = next_index_;
  first_point_ = first_inlined_ + found_.inlined.size();
  next_index_ = first_point_ + found_.points.size();
}

FilePlanner::~FilePlanner() = default;

Result<std::unique_ptr<FilePlanner>> FilePlanner::create(FileMatches found, Fd file,
                                                         std::span<const ProgramFile> libraries,
                                                         const FileRules& rules) {
  if (!rules.for_listing) UTRACE_TRY(symbolizer::check_traceable(*found.binary));
  ValuePlanner values = UTRACE_TRY(ValuePlanner::create(*found.binary, rules.values));
  std::unique_ptr<FilePlanner> planner(new FilePlanner(std::move(found), std::move(values), rules));
  const symbolizer::Binary& binary = planner->binary();
  planner->file_ = std::make_shared<const PlannedFile>(
      PlannedFile{binary.name(), binary.build_id(), std::move(file), binary.go_runtime(),
                  binary.constant_segments()});
  if (!planner->subjects_.empty())
    planner->called_from_outside_ = called_from_outside(binary, libraries);
  if (rules.go_scheduler && !planner->subjects_.empty()) planner->find_go_scheduler();
  return planner;
}

void FilePlanner::find_go_scheduler() {
  if (!file_->go || !file_->go->register_abi) return;
  auto layout = symbolizer::goroutine_layout(binary());
  if (!layout) return found_.skipped.push_back({kGoSchedulerName, layout.error().message});
  if (!*layout) return;
  go_scheduler_ = {
      {next_index_++, std::make_shared<const symbolizer::GoroutineLayout>(std::move(**layout))},
      symbolizer::goroutine_status_changes(binary())};
}

FilePlanner::Variant& FilePlanner::variant_for(const Conditions& conditions) {
  const auto found = std::ranges::find(variants_, conditions, &Variant::conditions);
  if (found != variants_.end()) {
    variants_.splice(variants_.begin(), variants_, found);
    return variants_.front();
  }
  if (variants_.size() == kMostVariants) variants_.pop_back();
  return variants_.emplace_front(
      Variant{conditions, make_code_planner(binary(), conditions.options)});
}

FilePlanner::Subject* FilePlanner::subject_of(FunctionIndex function) {
  const auto found = std::ranges::lower_bound(subjects_, function, {}, &Subject::index);
  return found != subjects_.end() && found->index == function ? &*found : nullptr;
}

std::optional<SkipReason> FilePlanner::obstacle_in(const Conditions& conditions,
                                                   CodeRange code) const {
  const auto start = conditions.obstacles.empty() ? std::nullopt : binary().file_offset(code.start);
  if (!start) return std::nullopt;
  const auto next = std::ranges::upper_bound(conditions.obstacles, raw(*start), {},
                                             [](auto& one) { return one.offset + one.size; });
  if (next == conditions.obstacles.end() || next->offset >= raw(*start) + code.size)
    return std::nullopt;
  return next->reason;
}

void FilePlanner::plan_values(Subject& subject) {
  const symbolizer::Function& function = subject.match.function;
  if (!can_tell_goroutine(function, file_->go)) {
    subject.request = tl::unexpected(SkipReason::go_assembly);
    return;
  }
  subject.values = values_.plan(function);
  subject.request =
      PlanRequest{function.code, function.cold_parts, function.language == symbolizer::Language::go,
                  reads_of(values_.programs()[subject.values.entry_program]),
                  reads_of(values_.programs()[subject.values.exit_program])};
}

OrSkip<FunctionPlan> FilePlanner::plan_subject(const Subject& subject, Variant& variant) const {
  if (!*subject.request) return tl::unexpected(subject.request->error());
  PlanRequest request = **subject.request;
  std::vector<CodeRange> parts = request.cold_parts;
  parts.push_back(request.code);
  for (const CodeRange& part : parts) {
    if (const auto obstacle = obstacle_in(variant.conditions, part))
      return tl::unexpected(*obstacle);
  }
  OrSkip<FunctionPlan> plan = variant.code->plan(request);
  const auto is_obstructed = [&](const Site& exit) {
    return obstacle_in(variant.conditions,
                       binary().code_around(exit.address).value_or(CodeRange{exit.address, 1}));
  };
  if (plan && !variant.conditions.obstacles.empty() &&
      std::ranges::any_of(plan->exits,
                          [&](auto& exit) { return is_obstructed(exit).has_value(); })) {
    request.follow_tail_calls = false;
    plan = variant.code->plan(request);
  }
  const auto& future = subject.match.function.future;
  if (plan && (subject.only_counted || (future && future->dropped))) plan->exits.clear();
  return plan;
}

Result<> FilePlanner::plan_subjects(Variant& variant, const symbolizer::Progress& progress) {
  auto step = [&, done = std::size_t{0}]() mutable -> Result<> {
    if (++done % 128 != 0 || !progress || progress("planning", done, 2 * subjects_.size()))
      return {};
    return fail("interrupted");
  };
  for (Subject& subject : subjects_) {
    if (subject.request) continue;
    UTRACE_TRY(step());
    plan_values(subject);
  }
  variant.plans.resize(subjects_.size());
  for (const bool with_reads : {true, false}) {
    for (std::size_t at = 0; at < subjects_.size(); ++at) {
      const OrSkip<PlanRequest>& request = *subjects_[at].request;
      if (variant.plans[at] || (request && request->at_exit != Reads{}) != with_reads) continue;
      UTRACE_TRY(step());
      variant.plans[at] = plan_subject(subjects_[at], variant);
    }
  }
  return {};
}

void FilePlanner::plan_returns(Variant& variant) {
  std::vector<std::size_t> asked;
  std::vector<ReturnRequest> requests;
  for (std::size_t at = 0; at < subjects_.size(); ++at) {
    if (!*variant.plans[at] || subjects_[at].on_request) continue;
    const PlanRequest& request = **subjects_[at].request;
    asked.push_back(at);
    requests.push_back({request.code, request.at_exit, &**variant.plans[at]});
  }
  const ReturnRules rules{called_from_outside_, [&](CodeRange code) {
                            return !is_left_out(found_, code.start) &&
                                   !obstacle_in(variant.conditions, code);
                          }};
  variant.returns.resize(subjects_.size());
  if (requests.empty()) return;
  auto runs = variant.code->plan_returns(requests, rules);
  for (std::size_t at = 0; at < asked.size(); ++at)
    variant.returns[asked[at]] = std::move(runs[at]);
}

Result<SharedPlan> FilePlanner::plan(const Conditions& conditions,
                                     const symbolizer::Progress& progress) {
  if (conditions.options.exit_probes == ExitProbes::uretprobe &&
      machine_of(binary()) == symbolizer::Machine::arm64)
    return fail("{} is an arm64 file, which gets no uretprobes: leave out --exit-probes",
                binary().name());
  Variant& variant = variant_for(conditions);
  if (variant.finished) return variant.finished;
  if (!variant.points) {
    variant.points = variant.code->plan_points(
        found_.points,
        {conditions.options, [&](CodeRange code) { return obstacle_in(conditions, code); }});
  }
  UTRACE_TRY(plan_subjects(variant, progress));
  if (!variant.copies) {
    plan_returns(variant);
    variant.copies = variant.code->plan_copies(
        found_.inlined, {conditions.options, rules_.every_copy, rules_.values.arguments,
                         [&](CodeRange code) { return obstacle_in(conditions, code); }});
  }
  variant.returns.resize(subjects_.size());
  return variant.finished = std::make_shared<const FilePlan>(Assembly(*this, variant).finish());
}

void FilePlanner::stop_following_tail_calls(FunctionIndex function) {
  Subject* subject = subject_of(function);
  if (subject == nullptr || !subject->request || !*subject->request) return;
  (*subject->request)->follow_tail_calls = false;
  subject->may_probe_callers = false;
  for (Variant& variant : variants_) {
    const std::size_t at = subject - subjects_.data();
    if (at < variant.plans.size()) variant.plans[at].reset();
    variant.finished = nullptr;
  }
}

void FilePlanner::stop_probing_callers(FunctionIndex function) {
  Subject* subject = subject_of(function);
  if (subject == nullptr || !std::exchange(subject->may_probe_callers, false)) return;
  for (Variant& variant : variants_) variant.finished = nullptr;
}

// Where the function was inlined, for finding what it calls.
std::vector<PlanRequest> FilePlanner::code_of_copies(FunctionIndex function) {
  const Subject* subject = subject_of(function);
  const auto is_that_function = [&](std::size_t index) {
    const symbolizer::InlinedFunction& inlined = found_.inlined[index];
    if (subject != nullptr)
      return std::ranges::count(inlined.bodies, subject->match.function.code.start) != 0;
    const auto future = inlined_futures_.find(inlined.function.symbol);
    return function == first_inlined_ + index ||
           (future != inlined_futures_.end() && future->second == function);
  };
  std::map<VirtualAddress, std::set<symbolizer::CopyKey>> by_host;
  for (std::size_t index = 0; index < found_.inlined.size(); ++index) {
    if (!is_that_function(index)) continue;
    for (const auto& copy : found_.inlined[index].copies) by_host[copy.host].insert(copy.key);
  }
  std::vector<PlanRequest> copies;
  symbolizer::InlineReader reader(binary());
  for (const auto& [entry, keys] : by_host) {
    const symbolizer::InlineHost host = reader.host(entry);
    for (const symbolizer::InlineScope& scope : host.scopes) {
      if (keys.contains(scope.key) && !scope.ranges.empty())
        copies.push_back({scope.ranges.front(), {scope.ranges.begin() + 1, scope.ranges.end()}});
    }
  }
  return copies;
}

std::vector<FunctionIndex> FilePlanner::add_functions(std::span<const std::uint64_t> addresses,
                                                      std::optional<FunctionIndex> caller) {
  std::set<VirtualAddress> targets;
  for (const std::uint64_t address : addresses) targets.insert(VirtualAddress{address});
  const Subject* subject = caller ? subject_of(*caller) : nullptr;
  if (subject != nullptr && subject->request && *subject->request && !variants_.empty()) {
    const auto called = variants_.front().code->direct_targets(**subject->request);
    targets.insert(called.begin(), called.end());
  }
  if (caller && !variants_.empty()) {
    for (const PlanRequest& copy : code_of_copies(*caller)) {
      const auto called = variants_.front().code->direct_targets(copy);
      targets.insert(called.begin(), called.end());
    }
  }
  std::vector<FunctionIndex> callees;
  for (const VirtualAddress target : targets) {
    auto function = binary().function_around(target);
    if (!function || function->code.start != target) continue;
    const auto [known, added] = subjects_at_.emplace(target, subjects_.size());
    if (added) {
      subjects_.push_back({{std::move(*function)}, next_index_++, true});
      for (Variant& variant : variants_) variant.finished = nullptr;
    }
    callees.push_back(subjects_[known->second].index);
  }
  return callees;
}

std::vector<FunctionIndex> FilePlanner::add_entries(std::span<const std::uint64_t> addresses) {
  const std::size_t known = subjects_.size();
  std::vector<FunctionIndex> functions = add_functions(addresses);
  for (Subject& added : std::span(subjects_).subspan(known)) added.only_counted = true;
  return functions;
}

}  // namespace utrace::plan
