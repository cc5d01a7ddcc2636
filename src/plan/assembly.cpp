#include "plan/assembly.h"

#include <algorithm>

#include "plan/values/future_probes.h"
#include "symbolizer/selection.h"

namespace utrace::plan {
namespace {

trace::FunctionKind kind_of(const symbolizer::Function& function) {
  return function.is_async_body ? trace::FunctionKind::poll : trace::FunctionKind::plain;
}

// With a name that some traced function has as an argument, the user means no global in the others.
void drop_hidden_globals(FilePlan& plan) {
  std::vector<ValueLayouts*> all;
  for (PlannedFunction& function : plan.functions) all.push_back(&function.info.values);
  for (PlannedCopy& copy : plan.copies) all.push_back(&copy.info.values);
  std::set<std::string> from_arguments;
  for (const ValueLayouts* layouts : all) {
    for (const ValuePath& path : layouts->paths) {
      if (path.root == ValuePath::Root::argument) from_arguments.insert(path.layout.name);
    }
  }
  for (ValueLayouts* layouts : all) {
    std::erase_if(layouts->paths, [&](const ValuePath& path) {
      return path.root == ValuePath::Root::global && from_arguments.contains(path.layout.name);
    });
  }
}

}  // namespace

bool can_tell_goroutine(const symbolizer::Function& function,
                        const std::optional<symbolizer::GoRuntime>& go) {
  return function.language != symbolizer::Language::go ||
         (!function.is_go_assembly && go && go->register_abi);
}

SitePlacer::Function FilePlanner::Assembly::to_place(const Subject& subject) const {
  return {subject.index, **subject.request, subject.values};
}

void FilePlanner::Assembly::add_subject(const Subject& subject,
                                        const OrSkip<FunctionPlan>& planned) {
  const symbolizer::Function& function = subject.match.function;
  PlannedFunction& added = plan_.functions.emplace_back(PlannedFunction{
      .info = {.id = subject.index,
               .name = function.name,
               .symbol = function.symbol,
               .aliases = function.aliases,
               .address = raw(function.code.start),
               .kind = subject.only_counted ? trace::FunctionKind::counted : kind_of(function),
               .undercounted = subject.match.undercounted,
               .values = subject.values.layouts,
               .continues = raw(function.continues.value_or(VirtualAddress{})),
               .on_request = subject.on_request},
      .named_exactly = subject.match.named_exactly,
      .on_request = subject.on_request});
  const FileRules& rules = planner_.rules_;
  if (rules.for_listing) added.signature = symbolizer::signature(function);
  // Only its source tells a static function from another of its name.
  if (rules.for_listing || rules.source_lines || symbol_counts_[function.symbol] > 1) {
    symbolizer::SourceLine declared = planner_.binary().declaration(function);
    added.info.file = std::move(declared.file);
    added.info.line = declared.line;
  }
  // Also where its callers take its exits over: one that tail-calls it may still use these.
  if (planned) added.uses = placer_.place_function(to_place(subject), *planned);
  if (added.uses.empty()) {
    added.reason = describe(planned ? SkipReason::no_safe_exit : planned.error());
    return;
  }
  added.info.loops_to_entry = planned->loops_to_entry;
  added.info.exit_follows_any_jump = planned->exit_follows_any_jump;
  for (const VirtualAddress callee : planned->tail_callees)
    added.info.tail_callees.push_back(raw(callee));
}

// The spans of a future that was inlined are summed with those of its function's own code, where
// that is traced. Else it gets a function without probes.
void FilePlanner::Assembly::add_futures() {
  const std::vector<Subject>& subjects = planner_.subjects_;
  const auto polls = [&](std::size_t at) {
    return subjects[at].match.function.future && plan_.functions[at].reason.empty();
  };
  const std::vector<CopyPlan>& copies = variant_.copies->copies;
  const auto has_spans = [&](std::size_t copy) {
    return copies[copy].future || (copies[copy].awaited && !copies[copy].probes.empty());
  };
  std::map<std::string, FunctionIndex> by_symbol;
  const auto add_symbol = [&](const trace::FunctionInfo& info) {
    by_symbol.emplace(info.symbol.substr(0, info.symbol.find(".llvm.")), info.id);
  };
  for (const PlannedFunction& function : plan_.functions) {
    if (std::ranges::any_of(function.copies, has_spans)) add_symbol(function.info);
  }
  for (std::size_t at = 0; at < subjects.size(); ++at) {
    if (polls(at)) add_symbol(plan_.functions[at].info);
  }
  std::vector<PlannedFunction> without_code;
  const auto id_of = [&](const symbolizer::InlinedFuture& inlined) {
    const auto [known, is_new] = by_symbol.try_emplace(inlined.symbol);
    if (!is_new) return known->second;
    const auto [index, first_time] =
        planner_.inlined_futures_.try_emplace(inlined.symbol, planner_.next_index_);
    if (first_time) ++planner_.next_index_;
    without_code.push_back({describe_inlined_future(inlined)});
    return known->second = without_code.back().info.id = index->second;
  };
  for (std::size_t at = 0; at < subjects.size(); ++at) {
    if (polls(at))
      describe_future(*subjects[at].match.function.future, id_of, plan_.functions[at].info);
  }
  for (PlannedFunction& function : plan_.functions) {
    trace::FunctionInfo& info = function.info;
    for (const std::size_t at : function.copies) {
      trace::InlinedCopy& copy = plan_.copies[at].info;
      if (copies[at].future) copy.future = layout_with_ids(*copies[at].future, id_of);
      // A function's own layout also says that it has spans.
      if (has_spans(at) && !info.future)
        info.future = copy.future.value_or(FutureLayout{.futures = {FutureShape()}});
    }
    info.undercounted |= info.future && !std::ranges::all_of(function.copies, has_spans);
  }
  // Its copies have no probes, and its spans come from the states alone.
  std::erase_if(plan_.functions, [&](const PlannedFunction& function) {
    return !function.reason.empty() && function.uses.empty() && function.info.address == 0 &&
           by_symbol.contains(function.info.symbol);
  });
  std::ranges::move(without_code, std::back_inserter(plan_.functions));
}

// The function that an inlined function's copies count towards: that of its own code, if it has
// some and that is traced or no copy is.
std::size_t FilePlanner::Assembly::row_for(std::size_t inlined) {
  const symbolizer::InlinedFunction& found = planner_.found_.inlined[inlined];
  const bool traced = variant_.copies->tallies[inlined].traced;
  for (const VirtualAddress body : found.bodies) {
    const auto at = planner_.subjects_at_.find(body);
    if (at != planner_.subjects_at_.end() &&
        (!traced || plan_.functions[at->second].reason.empty()))
      return at->second;
  }
  const symbolizer::Function& function = found.function;
  const FileRules& rules = planner_.rules_;
  const bool lines = rules.for_listing || rules.source_lines;
  plan_.functions.push_back(
      {.info = {.id = static_cast<FunctionIndex>(planner_.first_inlined_ + inlined),
                .name = function.name,
                .symbol = function.symbol,
                .file = lines ? found.declared.file : "",
                .line = lines ? found.declared.line : 0,
                .kind = kind_of(function),
                .undercounted = !found.bodies.empty() || found.undercounted},
       .signature = rules.for_listing ? symbolizer::signature(function) : "",
       .reason = traced ? "" : variant_.copies->why_skipped(inlined),
       .named_exactly = found.named_exactly});
  return plan_.functions.size() - 1;
}

void FilePlanner::Assembly::add_copies() {
  const InlinePlan& planned = *variant_.copies;
  std::vector<FunctionIndex> functions(planned.tallies.size());
  for (std::size_t inlined = 0; inlined < planned.tallies.size(); ++inlined) {
    const CopyTally& tally = planned.tallies[inlined];
    if (tally.copies.empty()) continue;
    PlannedFunction& function = plan_.functions[row_for(inlined)];
    function.copies.insert(function.copies.end(), tally.copies.begin(), tally.copies.end());
    function.info.inlined |= tally.traced;
    function.info.approximate |= tally.approximate;
    functions[inlined] = function.info.id;
  }
  for (PlannedFunction& function : plan_.functions) {
    function.info.undercounted |=
        function.reason.empty() && planned.inexact_names.contains(function.info.name);
  }
  // A shadow stack moves some probes, and with them the places of the arguments.
  const CopyIndex first =
      1 + (variant_.conditions.options.shadow_stack ? planned.copies.size() : 0);
  for (CopyPlan copy : planned.copies) {
    if (!copy.probes.empty()) planner_.values_.complete(copy.values, copy.probes[0].site.address);
    const CopyIndex index = copy.probes.empty() ? 0 : first + plan_.copies.size();
    const CopyIndex parent = copy.parent ? first + *copy.parent : 0;
    const FunctionIndex function = functions[copy.function];
    plan_.copies.push_back({{index, parent, function, copy.place, copy.loops_to_entry, copy.values,
                             std::nullopt, copy.awaited},
                            copy.tracing,
                            std::string(copy.reason),
                            copy.has_call,
                            placer_.place_copy(index, function, copy)});
  }
}

// A goroutine's waits would be wrong without any one of these sites, so it has all or none.
void FilePlanner::Assembly::add_go_scheduler() {
  if (!planner_.go_scheduler_ || !plan_.has_functions()) return;
  const auto& [action, calls] = *planner_.go_scheduler_;
  PlannedFunction& added =
      plan_.functions.emplace_back(PlannedFunction{{.id = action.function,
                                                    .name = kGoSchedulerName,
                                                    .kind = trace::FunctionKind::go_scheduler}});
  for (const VirtualAddress address : calls) {
    const auto call = variant_.code->call_site(address);
    if (!call || planner_.obstacle_in(variant_.conditions, {address, 1})) {
      added.uses.clear();
      break;
    }
    added.uses.push_back({placer_.place_scheduler(*call, action)});
  }
  if (added.uses.empty()) added.reason = describe(SkipReason::no_safe_entry);
}

// An inlined template has many instances of one name. That name is reported once, and only if none
// of them is traced.
void FilePlanner::Assembly::add_skipped() {
  std::set<std::string_view> reported;
  for (const PlannedFunction& function : plan_.functions) {
    if (function.reason.empty() && !plan_.copies.empty()) reported.insert(function.info.name);
  }
  for (std::size_t at = 0; at < plan_.functions.size(); ++at) {
    const PlannedFunction& function = plan_.functions[at];
    const bool has_code = at < planner_.subjects_.size();
    if (!function.reason.empty() && (has_code || reported.insert(function.info.name).second))
      plan_.skipped.push_back({function.info.name, function.reason});
  }
  for (const trace::Skipped& skipped : planner_.found_.skipped) {
    plan_.skipped.push_back(skipped);
    plan_.functions.push_back(
        {{.id = trace::kNoFunction, .name = skipped.name}, skipped.name, skipped.reason});
  }
}

void FilePlanner::Assembly::add_stack_moves() {
  const auto& go = planner_.file_->go;
  for (const Site& site : variant_.code->stack_moves()) {
    if (planner_.obstacle_in(variant_.conditions, {site.address, 1})) continue;
    const auto function = go ? planner_.binary().function_around(site.address) : std::nullopt;
    const bool in_go = function && function->language == symbolizer::Language::go &&
                       can_tell_goroutine(*function, go);
    if (const auto placed = placer_.place_stack_move(site, in_go))
      plan_.stack_moves.push_back(*placed);
  }
}

void FilePlanner::Assembly::add_hook(std::string_view symbol, Hook hook) {
  if (!variant_.conditions.hooks.contains(hook)) return;
  for (const symbolizer::Function& function : planner_.binary().functions_named({symbol})) {
    if (planner_.obstacle_in(variant_.conditions, function.code)) continue;
    if (const auto site = variant_.code->arguments_site(function.code))
      plan_.hooks.push_back(placer_.place_hook(*site, hook));
  }
}

void FilePlanner::Assembly::add_hooks() {
  // glibc's and musl's loaders call this empty function for debuggers, before and after each change
  // to the set of libraries, and ahead of their constructors.
  add_hook("_dl_debug_state", Hook::loader);
  const std::string_view fork = planner_.binary().symbol_address("_Fork") ? "_Fork" : "fork";
  for (const std::string_view symbol : std::initializer_list<std::string_view>{
           fork, "vfork", "posix_spawn", "posix_spawnp", "execve", "execveat", "fexecve"})
    add_hook(symbol, Hook::fork_or_exec);
  add_hook("mremap", Hook::remap);
  add_hook("mprotect", Hook::protect);
}

FilePlan FilePlanner::Assembly::finish() {
  plan_.functions.reserve(planner_.subjects_.size());
  const std::vector<Subject>& subjects = planner_.subjects_;
  plan_.file = planner_.file_;
  plan_.functions.reserve(subjects.size());
  for (const Subject& subject : subjects) ++symbol_counts_[subject.match.function.symbol];
  for (std::size_t at = 0; at < subjects.size(); ++at)
    add_subject(subjects[at], *variant_.plans[at]);
  for (std::size_t at = 0; at < subjects.size(); ++at) {
    if (subjects[at].may_probe_callers && !variant_.returns[at].empty())
      placer_.place_in_callers(to_place(subjects[at]), variant_.returns[at],
                               plan_.functions[at].uses);
  }
  add_copies();
  add_futures();
  add_go_scheduler();
  add_points();
  add_skipped();
  if (variant_.conditions.stack_moves) add_stack_moves();
  if (!variant_.conditions.hooks.empty()) add_hooks();
  drop_hidden_globals(plan_);
  placer_.finish(plan_);
  return std::move(plan_);
}

}  // namespace utrace::plan
