#include "capture/listing.h"

#include <algorithm>
#include <set>

#include "capture/probes/probe_table.h"
#include "capture/run_header.h"
#include "capture/target/hazards.h"
#include "capture/target/program_files.h"
#include "symbolizer/selection.h"

namespace utrace::capture {
namespace {

std::vector<trace::ListedSite> listed_sites(const symbolizer::Binary& binary,
                                            const FunctionPlan& plan) {
  std::vector<trace::ListedSite> sites;
  const auto add = [&](const Site& site, std::string role) {
    sites.push_back({raw(*binary.file_offset(site.address)), std::move(role),
                     site.probing != Probing::emulated});
  };
  add(plan.entry, "entry");
  for (const Site& exit : plan.exits) {
    add(exit, exit.on_return ? "uretprobe" : exit.exit->tail_call ? "tail_call" : "exit");
  }
  return sites;
}

void list_file(const FileMatches& found, PlanOptions options, trace::Listing& listing) {
  const symbolizer::Binary& binary = *found.binary;
  const auto go = binary.go_runtime();
  if (go || (options.exit_probes == ExitProbes::automatic && uretprobe_hazard(binary))) {
    options.exit_probes =
        options.exit_probes == ExitProbes::ret ? ExitProbes::ret : ExitProbes::sites;
  }
  Planner planner(code_map_of(binary), options);
  for (const Match& match : found.matches) {
    const symbolizer::Function& function = match.function;
    symbolizer::SourceLine declared = binary.declaration(function);
    const auto plan = request_for(function, go).and_then([&](const PlanRequest& request) {
      return planner.plan(request);
    });
    listing.functions.push_back(
        {function.name, symbolizer::signature(function), function.symbol, function.aliases,
         binary.name(), std::move(declared.file), declared.line,
         plan ? "" : std::string(describe(plan.error())), match.undercounted,
         plan ? listed_sites(binary, *plan) : std::vector<trace::ListedSite>()});
  }
  for (const trace::Skipped& skipped : found.skipped) {
    listing.functions.push_back({.name = skipped.name,
                                 .signature = skipped.name,
                                 .module = binary.name(),
                                 .reason = skipped.reason});
  }
}

}  // namespace

Result<trace::Listing> list_functions(const CaptureOptions& options, const std::string& file) {
  const FunctionSearch search = UTRACE_TRY(FunctionSearch::create(options.search));
  std::vector<Process> processes = UTRACE_TRY(open_targets(options.targets));
  std::optional<Command> command;
  if (!options.command.words.empty()) {
    command.emplace(UTRACE_TRY(Command::start(options.command)));
    processes.push_back(UTRACE_TRY(Process::open(command->pid())));
  }
  trace::Listing listing{new_run_header()};
  listing.header.command = processes.empty() ? std::vector{file} : processes.front().command_line();
  std::vector<ProgramFile> files;
  if (!file.empty()) files.push_back({.name = file, .open_path = file, .is_executable = true});
  std::set<FileKey> seen;
  for (const Process& process : processes) {
    const MappedFiles mapped =
        program_files(process, UTRACE_TRY(process.mappings()),
                      [&](const Mapping& mapping) { return seen.insert(mapping.file).second; });
    files.insert(files.end(), mapped.files.begin(), mapped.files.end());
    listing.header.pids.push_back(process.pid());
  }

  SearchResult result = UTRACE_TRY(search.run(files));
  for (const FileMatches& found : result.files) list_file(found, {options.exit_probes}, listing);
  if (listing.functions.empty()) return Failure(search.explain_no_match(files));
  std::ranges::stable_sort(listing.functions, {}, [](const trace::ListedFunction& listed) {
    return std::tie(listed.module, listed.name);
  });
  listing.notes = std::move(result.notes);
  return listing;
}

}  // namespace utrace::capture
