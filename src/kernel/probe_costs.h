#pragma once

#include <cstdint>

#include "kernel/bpf_programs.h"
#include "kernel/link_closer.h"

namespace utrace::kernel {

// What one hit costs a target on this machine, its event included.
struct ProbeCosts {
  std::uint32_t emulated_ns = 0;
  std::uint32_t stepped_ns = 0;
  std::uint32_t return_ns = 0;  // of a uretprobe, beyond the trap that arms it
  bool emulates_long_nops = false;
  bool seccomp_can_break_uretprobes = false;
  // Of one breakpoint, in a program that has just been mapped.
  std::uint32_t planting_ns = 0;

  std::uint32_t trap_ns(bool emulated) const { return emulated ? emulated_ns : stepped_ns; }
};

// The id of the site that the measurement uses. The real ones follow.
inline constexpr std::uint32_t kCalibrationSite = 0;

// Probes utrace's own code for a few milliseconds, which also shows that probes work at all.
// Leaves records of no target in the ring.
Result<ProbeCosts> measure_probe_costs(BpfPrograms& programs, LinkCloser& closer);

// Since 6.11 a uretprobe returns through a system call. Until 6.14 and its backports a seccomp
// filter could deny that, which crashes the target.
bool seccomp_can_break_uretprobes();

}  // namespace utrace::kernel
