#include "live/probes/linux_probe_kernel.h"

#include "base/file.h"
#include "base/units.h"
#include "kernel/link.h"
#include "process/cpu_share.h"
#include "process/private_code.h"
#include "process/unpreempted.h"

namespace utrace::live {
namespace {

// The average is over about so many.
constexpr double kRecentSites = 512;
// A switch mostly waits for the target's CPU to take an interrupt. A thread that read the clock all
// the time lost 7 us for each site that took 17, and a server loses some of its caches as well.
constexpr double kLossOfSwitching = 0.75;

class LinuxLink final : public KernelLink {
 public:
  LinuxLink(Fd link, kernel::LinkCloser& closer, kernel::SuspendGuard* guard)
      : link_(std::move(link)), closer_(closer), guard_(guard) {
    if (guard_ != nullptr) guard_->watch(link_.get());
    closer_.expect();
  }
  ~LinuxLink() override {
    if (guard_ != nullptr) guard_->unwatch(link_.get());
    closer_.close(std::move(link_));
  }

 private:
  Fd link_;
  kernel::LinkCloser& closer_;
  kernel::SuspendGuard* guard_;
};

class LinuxProbeKernel final : public ProbeKernel {
 public:
  LinuxProbeKernel(kernel::BpfPrograms& programs, kernel::LinkCloser& closer,
                   kernel::SuspendGuard* guard)
      : programs_(programs), closer_(closer), guard_(guard) {}

  shared_state& shared() override { return programs_.shared(); }
  Result<> set_actions(std::span<const std::uint32_t> ids,
                       std::span<const site_action> actions) override {
    return programs_.set_actions(ids, actions);
  }
  Result<> set_program(std::uint32_t id, const capture_program& program) override {
    return programs_.set_capture_program(id, program);
  }
  void erase_program(std::uint16_t id) override { programs_.erase_capture_program(id); }

  Result<std::unique_ptr<KernelLink>> link(const LinkOrder& order) override {
    const int program =
        order.kind == plan::SiteKind::hook ? programs_.hook_program() : programs_.hit_program();
    const std::uint64_t start_ns = process::thread_cpu_time_ns();
    Fd link = UTRACE_TRY(closer_.announcer().attach([&] {
      return kernel::create_link(
          programs_.link_kind(),
          {program, path_of(order.file.file), order.pid, order.kind == plan::SiteKind::uretprobe,
           order.offsets, order.cookies, order.semaphores});
    }));
    const double kept = kRecentSites / (kRecentSites + order.offsets.size());
    recent_ns_ = recent_ns_ * kept + (process::thread_cpu_time_ns() - start_ns);
    recent_sites_ = recent_sites_ * kept + order.offsets.size();
    return std::make_unique<LinuxLink>(std::move(link), closer_, guard_);
  }
  std::uint64_t site_switch_ns() const override {
    return kLossOfSwitching * recent_ns_ / std::max(recent_sites_, 1.0);
  }
  bool adapt_to(kernel::Crowding crowding) override {
    using enum kernel::Crowding;
    if (crowding == crowd && !priority_) priority_.emplace();
    if (crowding != crowd) priority_.reset();
    if (crowding == crowd && !process::RealTime::is_held()) crowding = some;
    closer_.announcer().adapt_to(crowding);
    return crowding == crowd;
  }
  std::uint64_t close_ticket() const override { return closer_.ticket(); }
  bool has_closed(std::uint64_t ticket) const override { return closer_.has_closed(ticket); }
  std::size_t closing_count() const override { return closer_.backlog(); }

  std::optional<bool> has_breakpoint(Pid pid, std::uint64_t address) const override {
    return process::has_breakpoint(pid, address);
  }

 private:
  kernel::BpfPrograms& programs_;
  kernel::LinkCloser& closer_;
  kernel::SuspendGuard* guard_;
  std::optional<process::RealTime> priority_;
  double recent_ns_ = 0;
  double recent_sites_ = 0;
};

}  // namespace

std::unique_ptr<ProbeKernel> make_linux_probe_kernel(kernel::BpfPrograms& programs,
                                                     kernel::LinkCloser& closer,
                                                     kernel::SuspendGuard* guard) {
  return std::make_unique<LinuxProbeKernel>(programs, closer, guard);
}

}  // namespace utrace::live
