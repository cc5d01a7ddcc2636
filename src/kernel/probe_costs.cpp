#include "kernel/probe_costs.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/file.h"
#include "base/host_machine.h"
#include "base/units.h"
#include "kernel/link.h"
#include "kernel/probe_samples.h"

namespace utrace::kernel {
namespace {

using Sample = void (*)();

// The median of several rounds, as one of them is likely to be interrupted.
template <std::size_t kRounds>
std::uint64_t median_time_ns(const auto& work) {
  std::array<std::uint64_t, kRounds> rounds{};
  for (std::uint64_t& round : rounds) {
    const std::uint64_t start = monotonic_ns();
    work();
    round = monotonic_ns() - start;
  }
  std::ranges::sort(rounds);
  return rounds[rounds.size() / 2];
}

std::uint32_t time_sample(Sample sample) {
  constexpr int kCalls = 8;
  const auto call_often = [sample] {
    for (int call = 0; call < kCalls; ++call) sample();
  };
  return median_time_ns<7>(call_often) / kCalls;
}

Result<std::uint64_t> own_file_offset(Sample sample) {
  const auto address = reinterpret_cast<std::uintptr_t>(sample);
  for (const process::Mapping& mapping :
       process::parse_mappings(UTRACE_TRY(read_file("/proc/self/maps")))) {
    if (address - mapping.start < mapping.end - mapping.start)
      return address - mapping.start + mapping.offset;
  }
  return fail("cannot measure what a probe costs, as utrace's own code is not mapped from a file");
}

// The kernel plants the breakpoints of each page that is mapped as code.
Result<std::uint32_t> time_planting(std::uint64_t offset, std::size_t sites) {
  const Fd program = UTRACE_TRY(open_file("/proc/self/exe", O_RDONLY));
  const std::size_t page_size = getpagesize();
  Result<> mapped;
  const std::uint64_t time_ns = median_time_ns<5>([&] {
    void* page = mmap(nullptr, page_size, PROT_READ | PROT_EXEC, MAP_PRIVATE, program.get(),
                      static_cast<off_t>(offset / page_size * page_size));
    if (page == MAP_FAILED) {
      mapped = fail_errno("cannot measure what a probe costs");
    } else {
      munmap(page, page_size);
    }
  });
  UTRACE_TRY(mapped);
  return time_ns / sites;
}

}  // namespace

Result<ProbeCosts> measure_probe_costs(BpfPrograms& programs, LinkCloser& closer) {
  const site_action exit{.kind = RECORD_EXIT, .slot_base = CAPTURE_STACK_POINTER, .result_size = 8};
  UTRACE_TRY(programs.set_actions({&kCalibrationSite, 1}, {&exit, 1}));
  // It forks, and a child that was the last to have a link would take 0.1 s to end.
  ProbeCosts costs{.seccomp_can_break_uretprobes = seccomp_can_break_uretprobes()};
  const bool may_return = !kOnArm64 && (!UTRACE_TRY(process::read_status(getpid())).seccomp ||
                                        !costs.seccomp_can_break_uretprobes);
  std::vector<Fd> links;
  const auto probe = [&](Sample sample, bool on_return) -> Result<std::uint32_t> {
    const std::uint64_t offset = UTRACE_TRY(own_file_offset(sample));
    const std::uint64_t cookie = kCalibrationSite;
    links.push_back(UTRACE_TRY(create_link(programs.link_kind(), {programs.hit_program(),
                                                                  "/proc/self/exe",
                                                                  static_cast<Pid>(getpid()),
                                                                  on_return,
                                                                  {&offset, 1},
                                                                  {&cookie, 1}})));
    return time_sample(sample);
  };
  atomically(programs.shared().enabled) = 1;
  costs.emulated_ns = UTRACE_TRY(probe(utrace_emulated_sample, false));
  costs.stepped_ns = UTRACE_TRY(probe(utrace_stepped_sample, false));
  const std::uint32_t nop_ns = UTRACE_TRY(probe(utrace_long_nop_sample, false));
  costs.emulates_long_nops = 2 * nop_ns < costs.emulated_ns + costs.stepped_ns;
  const std::uint32_t both_ns = may_return ? UTRACE_TRY(probe(utrace_returning_sample, true)) : 0;
  costs.return_ns = std::max(both_ns, costs.emulated_ns * 3 / 2) - costs.emulated_ns;
  atomically(programs.shared().enabled) = 0;
  costs.planting_ns =
      UTRACE_TRY(time_planting(UTRACE_TRY(own_file_offset(utrace_emulated_sample)), links.size()));
  for (Fd& link : links) closer.close(std::move(link));
  atomically(programs.shared().losses) = 0;  // a small ring overflows with these records
  if (atomically(programs.shared().hits[kCalibrationSite]) == 0) {
    return fail("the kernel takes probes but does not fire them (see utrace doctor)");
  }
  return costs;
}

}  // namespace utrace::kernel
