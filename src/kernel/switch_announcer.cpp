#include "kernel/switch_announcer.h"

#include "base/units.h"
#include "kernel/bpf_programs.h"
#include "process/unpreempted.h"
#include "switch_requests.h"

namespace utrace::kernel {
namespace {

// In this time a thread with hot probes reaches the next one, even if it is single-stepped.
constexpr std::uint64_t kArrivalNs = 40 * kMicrosecond;

}  // namespace

SwitchAnnouncer::SwitchAnnouncer(int program)
    : program_(program), occupiers_([program] { return run_program(program, SWITCH_IS_ON); }) {}

Result<Fd> SwitchAnnouncer::announced(std::uint64_t switcher,
                                      const std::function<Result<Fd>()>& work) {
  if (program_ < 0) return work();
  return process::unpreempted([&] {
    const auto begin = [&] { run_program(program_, SWITCH_BEGINS | switcher); };
    crowding_ == Crowding::crowd ? occupiers_.occupy(begin) : begin();
    const std::uint64_t arrived_ns = monotonic_ns() + kArrivalNs;
    while (monotonic_ns() < arrived_ns) continue;
    Result<Fd> link = work();
    run_program(program_, SWITCH_ENDS | switcher);
    return link;
  });
}

Result<Fd> SwitchAnnouncer::attach(const std::function<Result<Fd>()>& create_link) {
  // A close is announced in any case, as what a thread does among hot probes is worth little.
  return crowding_ == Crowding::none ? process::unpreempted(create_link)
                                     : announced(0, create_link);
}

void SwitchAnnouncer::close(Fd link, std::uint64_t serial) {
  std::ignore = announced(1 + serial % (SWITCHERS - 1), [&]() -> Result<Fd> {
    link = Fd();
    return Fd();
  });
}

}  // namespace utrace::kernel
