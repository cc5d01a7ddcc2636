#include "live/planning/hazards.h"

#include <algorithm>
#include <csignal>
#include <cstring>

#include "process/architecture.h"

namespace utrace::live {

using plan::ExitProbes;

void Hazards::add(const process::ProcessStatus& status) {
  for (const int signal : {SIGPROF, SIGVTALRM, SIGALRM}) {
    if (signal_handler.empty() && status.catches(signal))
      signal_handler = fmt::format("it catches SIG{}", sigabbrev_np(signal));
  }
  shadow_stack |= status.shadow_stack;
  const bool is_own_thread = status.tracer != 0 && tgkill(getpid(), status.tracer, 0) == 0;
  if (debugger == 0 && !is_own_thread) debugger = status.tracer;
}

void Hazards::add(const symbolizer::Binary& program) {
  if (!signal_handler.empty()) return;
  if (program.go_runtime()) signal_handler = "it is a Go program";
  for (const std::string_view timer : {"setitimer", "timer_create", "alarm", "ualarm"}) {
    if (signal_handler.empty() && program.uses_symbol(timer))
      signal_handler = fmt::format("it uses {}", timer);
  }
  // Rust's runtime has a signal stack too, but only to report a stack overflow and abort.
  if (signal_handler.empty() && program.uses_symbol("sigaltstack") &&
      !program.symbol_address("rust_eh_personality"))
    signal_handler = "it uses sigaltstack";
}

// glibc turns a shadow stack on only after the libraries are loaded, where a command is held.
void Hazards::add(const std::vector<std::string>& environment) {
  shadow_stack |= std::ranges::any_of(environment, [](const std::string& setting) {
    return setting.starts_with("GLIBC_TUNABLES=") && setting.find("SHSTK") != std::string::npos;
  });
}

plan::PlanOptions options_for(ExitProbes asked, const kernel::ProbeCosts& costs,
                              kernel::LinkKind links) {
  plan::PlanOptions options{.exit_probes = asked, .emulates_long_nops = costs.emulates_long_nops};
  options.lacks_bti = process::lacks_bti();
  // A filter can come at any time, so only the kernel counts, not the target's present state.
  if (asked == ExitProbes::automatic && costs.seccomp_can_break_uretprobes)
    options.exit_probes = ExitProbes::sites;
  // A step costs about three traps on bare metal and ten in a virtual machine. The line is far from
  // both, so that two measurements on one machine give one plan.
  if (costs.stepped_ns < 5 * costs.emulated_ns) options.conditional_exits = 1;
  if (links == kernel::LinkKind::perf) options.return_sites = 0;  // each would take 0.1 s to close
  return options;
}

plan::PlanOptions options_for(plan::PlanOptions on_machine, const Hazards& hazards,
                              const symbolizer::Binary& file) {
  plan::PlanOptions options = on_machine;
  options.shadow_stack |= hazards.shadow_stack;
  if (options.exit_probes == ExitProbes::automatic && !hazards.signal_handler.empty())
    options.exit_probes = ExitProbes::sites;
  // Stepping over a call puts the debugger's own breakpoint on the return address.
  if (hazards.debugger != 0) options.return_sites = 0;
  // Go's stack copier would meet a uretprobe's return address, also in C code that Go calls. And Go
  // calls through tables of offsets, so its callers are never all known.
  if (file.go_runtime() && options.exit_probes != ExitProbes::ret)
    options.exit_probes = ExitProbes::inside;
  return options;
}

}  // namespace utrace::live
