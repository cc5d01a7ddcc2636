#include "live/watch_rules.h"

#include "base/units.h"

namespace utrace::live {
namespace {

// A thread can take a matching name at any time.
constexpr std::uint64_t kNameSearchGapNs = 10 * kSecond;

// Otherwise a target's descendants stay targets whatever they run.
bool chooses_by_rule_alone(const RunOptions& options) {
  return !options.bpf.follow_children && options.targets.pids.empty();
}

}  // namespace

kernel::BpfOptions bpf_options(const RunOptions& options) {
  const process::TargetChoice& choice = options.targets;
  kernel::BpfOptions bpf = options.bpf;
  bpf.follow_children = options.follows_forks();
  bpf.watches_names = choice.is_watched() && choice.has_names();
  bpf.leaves_at_exec =
      bpf.watches_names && chooses_by_rule_alone(options) && choice.cgroups.empty();
  return bpf;
}

Watcher::Settings watch_settings(const RunOptions& options, const kernel::BpfPrograms& programs) {
  const process::TargetChoice& choice = options.targets;
  // In a PID namespace, processes that utrace cannot see may run the same file.
  const bool can_link_file_wide =
      programs.link_kind() == kernel::LinkKind::multi && programs.main_object().pid_namespace == 0;
  Watcher::Settings settings{
      .shares_programs = can_link_file_wide && bpf_options(options).leaves_at_exec &&
                         !choice.filter && options.search.modules.empty(),
      .plans_each = options.call_sites || (options.values.arguments && !options.values.only_paths),
      .drops_targets = chooses_by_rule_alone(options),
      .has_groups = !choice.cgroups.empty(),
      .holds_starts = choice.has_names()};
  if (!choice.names.empty()) settings.search_gap_ns = kNameSearchGapNs;
  if (!choice.has_names() && choice.cgroups.empty()) settings.search_gap_ns = kSecond;
  return settings;
}

}  // namespace utrace::live
