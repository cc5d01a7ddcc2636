#include "live/probes/probe_table.h"

#include <algorithm>

#include "live/probes/kernel_action.h"

namespace utrace::live {
namespace {

// A probe is timed in a loop, with warm caches. In the benchmarks' services, which pay for cold
// ones and for each other's threads too, a hit cost from 1 to 1.6 times as much.
constexpr double kCostInRealPrograms = 1.25;

}  // namespace

ProbeTable::ProbeTable(ProbeKernel& kernel, decode::Mailbox& mailbox, const Settings& settings)
    : kernel_(kernel),
      mailbox_(mailbox),
      costs_(settings.costs),
      action_ids_(kernel, MAX_ACTIONS),
      program_ids_(kernel, MAX_CAPTURE_PROGRAMS),
      function_ids_(settings.first_function),
      module_ids_(settings.first_module),
      reuses_ids_(settings.reuses_ids) {}

void ProbeTable::retire(const Module& module) {
  for (const auto& [index, function] : module.functions) functions_.erase(function.id);
  if (!reuses_ids_) return;
  for (const auto& [index, function] : module.functions) function_ids_.give_back(function.id);
  for (const auto& [index, id] : module.copies) copy_ids_.give_back(id);
  if (module.id) module_ids_.give_back(*module.id);
}

Module& ProbeTable::module_for(const std::shared_ptr<const plan::PlannedFile>& file) {
  modules_.remove_if([&](const Module& module) {
    if (!module.file.expired()) return false;
    retire(module);
    return true;
  });
  const auto found =
      std::ranges::find(modules_, file, [](const Module& module) { return module.file.lock(); });
  return found != modules_.end() ? *found : modules_.emplace_back(Module{file});
}

// For each of the plan's sites, the id of an equal one, or 0.
std::vector<SiteId> ProbeTable::shared_sites(const Module& module,
                                             const plan::FilePlan& plan) const {
  const auto place_of = [](const plan::PlannedSite& site) {
    return std::pair(site.offset, site.kind);
  };
  std::vector<SiteId> ids(plan.sites.size());
  for (const InstalledPlan& other : module.plans) {
    const std::vector<plan::PlannedSite>& theirs = other.plan->sites;
    std::size_t at = 0;
    for (std::size_t index = 0; index < ids.size(); ++index) {
      while (at < theirs.size() && place_of(theirs[at]) < place_of(plan.sites[index])) ++at;
      if (at < theirs.size() && theirs[at] == plan.sites[index]) ids[index] = other.sites[at];
    }
  }
  return ids;
}

Result<std::uint16_t> ProbeTable::program_id(Module& module, const plan::FilePlan& plan,
                                             plan::CaptureProgramId program,
                                             decode::NewPrograms& added) {
  if (program == 0) return 0;
  if (const auto known = module.programs.find(program); known != module.programs.end())
    return known->second;
  const std::uint16_t id = program_ids_.take();
  ran_out_of_programs_ |= id == 0;
  if (id == 0) return 0;
  if (Result<> set = kernel_.set_program(id, plan.programs[program]); !set) {
    program_ids_.give_back(id, kernel_.close_ticket());
    return Failure(set.error());
  }
  added.programs.emplace_back(id, plan.programs[program]);
  return module.programs[program] = id;
}

// Files share these and none is taken out, so past their limit a new type's errors are not copied.
Result<> ProbeTable::add_concrete_programs(const plan::FilePlan& plan, decode::NewPrograms& added) {
  if (!plan.concrete) return {};
  for (const auto& [id, program] : plan.concrete->programs) {
    if (concrete_programs_.size() == MAX_CONCRETE_PROGRAMS || concrete_programs_.contains(id))
      continue;
    UTRACE_TRY(kernel_.set_program(id, program));
    concrete_programs_.insert(id);
    added.programs.emplace_back(id, program);
  }
  return {};
}

// Whatever comes of it, each site that has an id in `installed` then counts it as a user.
Result<> ProbeTable::add_sites(InstalledPlan& installed, std::vector<SiteId>& added) {
  const plan::FilePlan& plan = *installed.plan;
  for (const SiteId id : installed.sites) sites_[id].users += id != 0 ? 1 : 0;
  decode::NewPrograms programs;
  std::vector<std::uint32_t> ids;
  std::vector<site_action> actions;
  const auto add_site = [&](std::size_t index) -> Result<> {
    const plan::PlannedSite& site = plan.sites[index];
    for (const plan::Action& action : site.actions) {
      const std::uint32_t id = action_ids_.take();
      if (id == 0) {
        return fail("the functions need more than the limit of {} probes: narrow -F, or add -N",
                    action_ids_.limit());
      }
      sites_.resize(std::max<std::size_t>(sites_.size(), id + 1));
      if (installed.sites[index] == 0) {
        installed.sites[index] = added.emplace_back(id);
        sites_[id] = {{installed.plan, &site},
                      installed.module,
                      0,
                      1,
                      static_cast<std::uint32_t>(hit_cost_ns(site, costs_) * kCostInRealPrograms)};
      } else {
        sites_[ids.back()].next = actions.back().next = id;
      }
      ids.push_back(id);
      site_action& taken =
          actions.emplace_back(UTRACE_TRY(kernel_action(action, site, *plan.file)));
      taken.cost_ns = std::min<std::uint32_t>(sites_[id].cost_ns, UINT16_MAX);
      taken.program = UTRACE_TRY(program_id(*installed.module, plan, action.program, programs));
    }
    return {};
  };
  Result<> outcome = add_concrete_programs(plan, programs);
  for (std::size_t index = 0; outcome && index < plan.sites.size(); ++index) {
    if (installed.sites[index] == 0) outcome = add_site(index);
  }
  if (!programs.programs.empty()) mailbox_.post(std::move(programs));
  return outcome ? kernel_.set_actions(ids, actions) : outcome;
}

void ProbeTable::announce(Module& module, const plan::FilePlan& plan, FunctionState state) {
  std::vector<const plan::PlannedFunction*> added;
  for (const plan::PlannedFunction& planned : plan.functions) {
    const trace::FunctionInfo& info = planned.info;
    if (!planned.reason.empty() || module.functions.contains(info.id)) continue;
    const bool has_probes = !planned.on_request && !info.inlined_future;
    const FunctionId id = function_ids_.take();
    functions_[id] =
        &(module.functions[info.id] = {id, &module, info.id, info.name, planned.named_exactly,
                                       has_probes ? state : FunctionState::off});
    added.push_back(&planned);
  }
  if (!module.id && (announces_empty_files_ || !added.empty())) {
    module.id = module_ids_.take();
    mailbox_.post(
        trace::ModuleInfo{*module.id, plan.file->name, plan.file->build_id,
                          plan.concrete ? plan.concrete->types : std::vector<ConcreteType>()});
  }
  const auto give_ids = [&](std::optional<FutureLayout>& layout) {
    for (std::size_t at = 0; layout && at < layout->futures.size(); ++at) {
      auto& inlined = layout->futures[at].function;
      if (inlined) inlined = module.functions.at(*inlined).id;
    }
  };
  for (const plan::PlannedFunction* planned : added) {
    trace::FunctionInfo info = planned->info;
    info.id = module.functions.at(info.id).id;
    info.module = *module.id;
    add_costs(plan, *planned, costs_, info);
    give_ids(info.future);
    mailbox_.post(std::move(info));
  }
  for (const plan::PlannedCopy& planned : plan.copies) {
    if (planned.info.id == 0 || module.copies.contains(planned.info.id)) continue;
    trace::InlinedCopy copy = planned.info;
    copy.parent = copy.parent == 0 ? 0 : module.copies.at(copy.parent);
    copy.id = module.copies[planned.info.id] = copy_ids_.take(copy.parent);
    copy.function = module.functions.at(copy.function).id;
    give_ids(copy.future);
    mailbox_.post(std::move(copy));
  }
  auto& told = reuses_ids_ ? skipped_in_any_build_ : module.skipped;
  for (const trace::Skipped& skipped : plan.skipped) {
    if (!told.contains({skipped.name, skipped.reason})) mailbox_.post(skipped);
  }
  for (const trace::Skipped& skipped : plan.skipped) told.emplace(skipped.name, skipped.reason);
}

void ProbeTable::describe_sites(const Module& module, const std::vector<SiteId>& added) {
  decode::NewActions described;
  for (const SiteId site : added) {
    decode::ActionId id = site;
    decode::ActionId entry = 0;
    for (const plan::Action& action : sites_[site].planned->actions) {
      const auto program = module.programs.find(action.program);
      decode::ActionMeaning meaning{.after_entry = entry, .module = module.id.value_or(0)};
      meaning.program = program == module.programs.end() ? 0 : program->second;
      if (const auto* move = std::get_if<trace::StackMove::Kind>(&action.what))
        meaning.move = *move;
      if (const auto* exit = std::get_if<plan::ExitRole>(&action.what))
        meaning.tail_call = exit->tail_call;
      if (const auto* scheduler = std::get_if<plan::SchedulerAction>(&action.what))
        meaning.scheduler = {module.functions.at(scheduler->function).id, scheduler->layout};
      if (const auto* point = std::get_if<plan::PointAction>(&action.what)) {
        meaning.point = {module.copies.at(point->place), module.functions.at(point->function).id,
                         point->is_last};
      }
      if (const auto* enter = std::get_if<plan::EnterAction>(&action.what)) {
        entry = id;
        meaning.enter = *enter;
        if (enter->function != trace::kNoFunction)
          meaning.enter.function = module.functions.at(enter->function).id;
        for (plan::InlineStep& step : meaning.enter.steps) {
          step.copy = module.copies.at(step.copy);
          step.function = module.functions.at(step.function).id;
        }
      }
      described.actions.emplace_back(std::exchange(id, sites_[id].next), std::move(meaning));
    }
  }
  if (!described.actions.empty()) mailbox_.post(std::move(described));
}

void ProbeTable::list_functions(InstalledPlan& installed) const {
  const plan::FilePlan& plan = *installed.plan;
  std::vector<std::size_t> last_user(plan.sites.size());
  for (const plan::PlannedFunction& planned : plan.functions) {
    if (!planned.reason.empty() || planned.info.inlined_future) continue;
    InstalledFunction& function = installed.functions.emplace_back(
        InstalledFunction{&installed.module->functions.at(planned.info.id)});
    const auto add = [&](const plan::SiteUse& use) {
      const std::size_t user = installed.functions.size();
      if (std::exchange(last_user[use.site], user) == user) return;
      function.sites.push_back(installed.sites[use.site]);
      if (use.role == plan::SiteRole::entry || use.role == plan::SiteRole::point)
        function.entries.push_back(function.sites.back());
      if (use.in_tail_callee) function.in_tail_callees.push_back(function.sites.back());
    };
    std::ranges::for_each(planned.uses, add);
    for (const std::size_t copy : planned.copies)
      std::ranges::for_each(plan.copies[copy].uses, add);
  }
}

Result<InstalledPlan*> ProbeTable::install(const plan::SharedPlan& plan, FunctionState state) {
  Module& module = module_for(plan->file);
  const auto known = std::ranges::find(module.plans, plan, &InstalledPlan::plan);
  if (known != module.plans.end()) return ++known->users, &*known;

  InstalledPlan& installed =
      module.plans.emplace_back(InstalledPlan{plan, &module, shared_sites(module, *plan), {}, 1});
  std::vector<SiteId> added;
  if (Result<> done = add_sites(installed, added); !done) {
    release(installed);
    return Failure(done.error());
  }
  // The sites that it shares need no longer keep an older plan alive.
  for (std::size_t index = 0; index < plan->sites.size(); ++index)
    sites_[installed.sites[index]].planned = {plan, &plan->sites[index]};
  announce(module, *plan, state);
  describe_sites(module, added);
  list_functions(installed);
  return &installed;
}

void ProbeTable::release(InstalledPlan& plan) {
  if (--plan.users > 0) return;
  const std::uint64_t ticket = kernel_.close_ticket();
  decode::RetiredActions retired;
  for (const SiteId site : plan.sites) {
    if (site == 0 || --sites_[site].users > 0) continue;
    for (decode::ActionId id = site; id != 0; id = std::exchange(sites_[id], {}).next) {
      retired.ids.push_back(id);
      action_ids_.give_back(id, ticket);
    }
  }
  if (!retired.ids.empty()) mailbox_.post(std::move(retired));
  Module& module = *plan.module;
  module.plans.remove_if([&](const InstalledPlan& other) { return &other == &plan; });
  if (!module.plans.empty()) return;
  for (const auto& [local, id] : std::exchange(module.programs, {})) {
    kernel_.erase_program(id);
    program_ids_.give_back(id, ticket);
  }
}

}  // namespace utrace::live
