#include "live/planning/process_planner.h"

#include <sys/stat.h>

#include <algorithm>

#include "base/file.h"
#include "plan/search/modules.h"
#include "plan/values/stated_arguments.h"
#include "plan/values/stated_results.h"
#include "process/chooser.h"
#include "process/loader.h"

namespace utrace::live {
namespace {

// A script runs the same few programs again and again, and each would be new to the views.
constexpr std::size_t kMostIdleFiles = 32;
// Where processes are watched for, such files are old builds.
constexpr std::size_t kMostIdleBuilds = 2;
constexpr std::size_t kMostRemappersKept = 4096;

Result<Fd> open_mapped(const plan::ProgramFile& file) {
  auto opened = open_file(file.open_path, O_RDONLY | O_NONBLOCK);
  if (!opened) return system_failure(opened.error().system_error, "cannot open " + file.name);
  return opened;
}

MappedFiles only_file(const std::string& path) {
  return {{{{.name = path, .open_path = path, .is_executable = true}, process::file_at(path)}}};
}

bool is_deleted(const Fd& file) {
  struct stat status {};
  return fstat(file.get(), &status) == 0 && status.st_nlink == 0;
}

bool has_loaded_libraries(const process::Process& process, const PlanOrder& order) {
  if (order.was_running || !order.reached_loader) return order.was_running;
  const std::optional<process::Loader> loader = process::find_loader(process);
  return !loader || loader->has_finished(process);
}

// In the middle of an exec or an exit only a part of a program is mapped, as if the rest had moved.
// The process has no command line then.
Result<std::vector<plan::Obstacle>> find_lasting_obstacles(
    const process::Process& process, const std::vector<process::Mapping>& mappings,
    process::FileKey key, const plan::PlannedFile& file) {
  if (auto first = find_obstacles(process, mappings, key, file); first.empty()) return first;
  if (process.command_line().empty()) return system_failure(ESRCH, "cannot find the program");
  return find_obstacles(process, UTRACE_TRY(process.mappings()), key, file);
}

}  // namespace

std::string moved_code_note(std::string_view file) {
  return fmt::format(
      "the code of {} has been moved out of its file's mapping, as programs do for huge pages, and "
      "the kernel cannot probe it there: turn that off in the program to trace it",
      file);
}

ProcessPlanner::ProcessPlanner(RunOptions options, plan::FunctionSearch search,
                               plan::FileRules rules)
    : options_(std::move(options)),
      search_(std::move(search)),
      rules_(std::move(rules)),
      unmatched_types_(plan::stated_types(options_.values)) {}

Result<ProcessPlanner> ProcessPlanner::create(const RunOptions& options, bool for_listing) {
  plan::SearchOptions wanted = options.search;
  wanted.offers_markers = for_listing;
  plan::FunctionSearch search = UTRACE_TRY(plan::FunctionSearch::create(std::move(wanted)));
  UTRACE_TRY(plan::StatedResults::parse(options.values.result_types));
  UTRACE_TRY(plan::StatedArguments::parse(options.values.argument_types));
  return ProcessPlanner(options, std::move(search),
                        {options.values, options.search.inlined == "all", options.source_lines,
                         for_listing, options.watches_goroutines() && !for_listing});
}

ProcessPlanner::FileName ProcessPlanner::name_of(const MappedFile& mapped) const {
  return {mapped.key, plan::is_searched(options_.search.modules, mapped.file)};
}

Result<> ProcessPlanner::add_file(const MappedFile& mapped, Fd opened, Fd root,
                                  plan::FileMatches found,
                                  std::span<const plan::ProgramFile> libraries) {
  const plan::ProgramFile& file = mapped.file;
  if (!found.binary) {
    found.binary = std::make_shared<const symbolizer::Binary>(
        UTRACE_TRY(symbolizer::Binary::open(path_of(opened), {file.name, path_of(root)})));
  }
  if (!rules_.for_listing && 2 * found.matches.size() > MAX_ACTIONS) {
    return fail("the functions need more than the limit of {} probes: narrow -F, or add -N",
                MAX_ACTIONS);
  }
  const FileVersion version = FileVersion::of(opened);
  auto planner = UTRACE_TRY(plan::FilePlanner::create(
      std::move(found), std::move(opened),
      file.is_executable ? libraries : std::span<const plan::ProgramFile>(), rules_));
  files_[name_of(mapped)] = {std::move(planner), version, std::move(root)};
  return {};
}

// Nothing is remembered of a file that fails, so the next process that maps it tries again.
Result<> ProcessPlanner::add_files(const MappedFiles& mapped, bool was_running, ProcessPlan& plan) {
  const auto settle = [&](const MappedFile& one, Result<> outcome) -> Result<> {
    if (outcome || one.file.is_executable) return outcome;
    plan.lack = outcome.error();
    return {};
  };
  // The search reads through descriptors of our own, which outlast the process.
  std::vector<plan::ProgramFile> to_search = mapped.program_files();
  std::map<std::size_t, std::pair<Fd, Fd>> added;
  for (std::size_t at = 0; at < mapped.files.size(); ++at) {
    const MappedFile& one = mapped.files[at];
    const FileName name = name_of(one);
    to_search[at].is_known = true;
    if (!name.second && !one.file.is_executable && !is_runtime_library(one.file.name)) continue;
    if (const auto known = files_.find(name); known != files_.end()) {
      // A process that is running a file proves that a mere change of its time was harmless.
      const File& file = known->second;
      const FileVersion now = FileVersion::of(file.planner->file()->file);
      const bool is_run = file.in_use.use_count() > 1;
      if (now == file.version || (is_run && now.looks_like(file.version))) continue;
      plan.overwritten.push_back(one.key);
      files_.erase(known);
    }
    UTRACE_TRY(settle(one, [&]() -> Result<> {
      Fd opened = UTRACE_TRY(open_mapped(one.file));
      Fd root = UTRACE_TRY(open_file(one.file.root.empty() ? "/" : one.file.root, O_PATH));
      to_search[at].open_path = path_of(opened);
      if (!one.file.root.empty()) to_search[at].root = path_of(root);
      to_search[at].is_known = false;
      added[at] = {std::move(opened), std::move(root)};
      return {};
    }()));
  }
  if (added.empty()) return {};

  plan::SearchResult result = UTRACE_TRY(search_.run(to_search));
  plan.notes = std::move(result.notes);
  const std::vector libraries = was_running ? to_search : std::vector<plan::ProgramFile>();
  for (auto& [at, opened] : added) {
    const MappedFile& one = mapped.files[at];
    const auto found = std::ranges::find(result.files, at, &plan::FileMatches::file);
    const auto unreadable = result.unreadable.find(at);
    UTRACE_TRY(settle(
        one, unreadable != result.unreadable.end()
                 ? Result<>(Failure(unreadable->second))
                 : add_file(one, std::move(opened.first), std::move(opened.second),
                            found == result.files.end() ? plan::FileMatches{} : std::move(*found),
                            libraries)));
  }
  return {};
}

// To move its code to huge pages, a program needs these calls. libc only defines them.
bool ProcessPlanner::may_remap_code(const MappedFiles& mapped) {
  if (remappers_.size() > kMostRemappersKept) remappers_.clear();
  return std::ranges::any_of(mapped.files, [&](const MappedFile& one) {
    if (!one.file.is_executable && is_runtime_library(one.file.name)) return false;
    const auto opened = open_mapped(one.file);
    if (!opened) return true;
    const std::pair name(one.key, FileVersion::of(*opened));
    if (const auto known = remappers_.find(name); known != remappers_.end()) return known->second;
    const auto binary = symbolizer::Binary::open(path_of(*opened));
    if (!binary) return binary.error().system_error != 0;
    return remappers_[name] = binary->uses_symbol("mremap") ||
                              (binary->uses_symbol("mprotect") && binary->uses_symbol("madvise"));
  });
}

std::set<plan::Hook> ProcessPlanner::hooks_for(const MappedFiles& mapped) {
  std::set<plan::Hook> hooks;
  if (rules_.for_listing) return hooks;
  if (options_.follows_forks()) hooks = {plan::Hook::loader, plan::Hook::fork_or_exec};
  if (!options_.search.modules.empty()) hooks.insert(plan::Hook::loader);
  if (may_remap_code(mapped)) hooks.insert({plan::Hook::remap, plan::Hook::protect});
  return hooks;
}

Result<> ProcessPlanner::add_plan(const MappedFile& mapped, plan::Conditions conditions,
                                  ProcessPlan& plan) {
  File& file = files_.at(name_of(mapped));
  const symbolizer::Binary& binary = file.planner->binary();
  if (mapped.file.is_executable) {
    if (binary.go_runtime() && options_.exit_probes == plan::ExitProbes::uretprobe &&
        !rules_.for_listing) {
      return fail("{} is a Go program, which a uretprobe would crash: leave out --exit-probes",
                  mapped.file.name);
    }
    if (!file.as_program) file.as_program.emplace().add(binary);
    if (plan.hazards.signal_handler.empty())
      plan.hazards.signal_handler = file.as_program->signal_handler;
  }
  const bool is_first_use = file.last_use == 0;
  const bool is_runtime = mapped.file.is_executable || is_runtime_library(mapped.file.name);
  const bool is_for_all = shares_programs_ && mapped.file.is_executable;
  conditions.options = options_for(machine_, is_for_all ? Hazards::all() : plan.hazards, binary);
  conditions.stack_moves = is_runtime && !rules_.for_listing;
  if (!is_runtime) conditions.hooks.clear();
  // Only a static program has the hooked functions itself, so the others share one plan.
  if (!binary.interpreter().empty() && mapped.file.is_executable) conditions.hooks.clear();
  const bool suits_all = is_for_all && conditions.obstacles.empty();
  if (suits_all) file.for_all = conditions;
  plan::SharedPlan planned = UTRACE_TRY(file.planner->plan(conditions, options_.search.progress));
  if (is_first_use && binary.changed_on_disk()) {
    files_.erase(name_of(mapped));
    return fail("{} or its debug file was written to while utrace read it: try again",
                mapped.file.name);
  }

  const std::vector<std::string> unmatched = file.planner->values().unmatched_types();
  std::erase_if(unmatched_types_,
                [&](const std::string& text) { return std::ranges::count(unmatched, text) == 0; });
  const auto is_moved = [](auto& obstacle) { return obstacle.reason == plan::SkipReason::moved; };
  if (file.planner->has_matches() && std::ranges::any_of(conditions.obstacles, is_moved))
    plan.notes.push_back(moved_code_note(mapped.file.name));
  if (is_first_use)
    std::ranges::move(file.planner->values().merge_notes(), std::back_inserter(plan.notes));
  plan.notes.insert(plan.notes.end(), planned->notes.begin(), planned->notes.end());
  file.last_use = ++uses_;
  plan.files.push_back({std::move(planned), mapped.key, file.version, 0, mapped.file.is_executable,
                        file.in_use, suits_all});
  return {};
}

Result<ProcessPlan> ProcessPlanner::plan(const process::Process& process, const PlanOrder& order) {
  forget_idle_files();
  // Before the mappings are read, so that those are complete if it is.
  const bool has_libraries = shares_programs_ && has_loaded_libraries(process, order);
  const std::vector<process::Mapping> mappings = UTRACE_TRY(process.mappings());
  // CAP_PERFMON shows the mappings, but not the files.
  if (process::is_hidden(process.pid())) {
    return fail("no permission to inspect {}: run utrace with sudo, or give it CAP_SYS_PTRACE",
                options_.targets.is_watched() ? "a matching process"
                                              : fmt::format("process {}", process.pid()));
  }
  const MappedFiles mapped = mapped_files(process, mappings, order.files);
  // A look that meets a thread's exit can miss the program, and must not take its probes away.
  const auto program = std::ranges::find_if(mapped.files, [&](const MappedFile& one) {
    return order.program == one.key && !one.file.is_executable;
  });
  if (program != mapped.files.end()) return system_failure(ESRCH, "cannot find the program");
  ProcessPlan plan{.program = process.executable(), .hazards = order.hazards};
  plan.hazards.add(UTRACE_TRY(process::read_status(process.pid())));
  plan.hazards.add(process.environment());
  UTRACE_TRY(add_files(mapped, order.was_running, plan));
  if (!options_.search.modules.empty())
    plan.notes.insert(plan.notes.end(), mapped.unreachable.begin(), mapped.unreachable.end());

  const std::set<plan::Hook> hooks = hooks_for(mapped);
  plan.may_remap_code = hooks.contains(plan::Hook::remap);
  plan.has_libraries = has_libraries;
  plan.constants.emplace(process.pid());
  for (const MappedFile& one : mapped.files) {
    const auto known = files_.find(name_of(one));
    if (known == files_.end()) continue;
    const auto& file = known->second.planner->file();
    auto obstacles = UTRACE_TRY(find_lasting_obstacles(process, mappings, one.key, *file));
    UTRACE_TRY(add_plan(one, {.obstacles = std::move(obstacles), .hooks = hooks}, plan));
    plan.has_libraries |=
        one.file.is_executable && known->second.planner->binary().interpreter().empty();
    plan.files.back().bias = code_bias(mappings, one.key);
    plan.constants->add(mappings, one.key, {file, &file->file}, file->constant_segments);
  }
  const auto is_go = [](const auto& file) { return file.plan->file->go.has_value(); };
  if (options_.call_sites || (rules_.go_scheduler && std::ranges::any_of(plan.files, is_go)))
    plan.address_space = decode::AddressSpace::of(process, mappings);
  plan.awaits_module = search_.awaits_module(mapped.program_files());
  plan.unmatched_types = unmatched_types_;
  return plan;
}

Result<ProcessPlan> ProcessPlanner::plan(const std::string& path) {
  // Its own messages say best what is wrong with a path that the user has typed.
  UTRACE_TRY(symbolizer::Binary::open(path));
  const MappedFiles mapped = only_file(path);
  ProcessPlan plan{.program = path};
  UTRACE_TRY(add_files(mapped, false, plan));
  UTRACE_TRY(add_plan(mapped.files.front(), {}, plan));
  return plan;
}

plan::SharedPlan ProcessPlanner::shared_plan(const plan::PlannedFile& planned) {
  for (auto& [name, file] : files_) {
    if (file.planner->file().get() == &planned && file.for_all)
      return file.planner->plan(*file.for_all, options_.search.progress).value_or(nullptr);
  }
  return nullptr;
}

std::vector<plan::FunctionIndex> ProcessPlanner::edit(const PlanEdit& edit) {
  for (auto& [name, file] : files_) {
    if (file.planner->file() != edit.file) continue;
    switch (edit.kind) {
      case PlanEdit::Kind::add_callees:
        return file.planner->add_functions(edit.addresses, edit.function);
      case PlanEdit::Kind::add_entries: return file.planner->add_entries(edit.addresses);
      case PlanEdit::Kind::add_functions: return file.planner->add_functions(edit.addresses);
      case PlanEdit::Kind::stop_following_tail_calls:
        file.planner->stop_following_tail_calls(edit.function);
        break;
      case PlanEdit::Kind::stop_probing_callers: file.planner->stop_probing_callers(edit.function);
    }
  }
  return {};
}

// Those with nothing to trace go first, as planning them again changes no result.
void ProcessPlanner::forget_idle_files() {
  std::vector<std::tuple<bool, std::uint64_t, FileName>> idle;
  for (const auto& [name, file] : files_) {
    if (file.in_use.use_count() == 1)
      idle.emplace_back(file.planner->has_matches(), file.last_use, name);
  }
  std::ranges::sort(idle);
  for (std::size_t at = 0; at + kMostIdleFiles < idle.size(); ++at)
    files_.erase(std::get<FileName>(idle[at]));
  if (!options_.targets.is_watched()) return;
  std::size_t builds = 0;
  for (auto at = idle.rbegin(); at != idle.rend(); ++at) {
    const auto file = files_.find(std::get<FileName>(*at));
    if (file == files_.end()) break;
    if (is_deleted(file->second.planner->file()->file) ||
        (std::get<bool>(*at) && ++builds > kMostIdleBuilds))
      files_.erase(file);
  }
}

Error ProcessPlanner::explain_no_match(const process::Process& process) const {
  const auto mappings = process.mappings();
  if (!mappings) return mappings.error();
  return search_.explain_no_match(mapped_files(process, *mappings).program_files());
}

Error ProcessPlanner::explain_no_match(const std::string& path) const {
  return search_.explain_no_match(only_file(path).program_files());
}

}  // namespace utrace::live
