#pragma once

#include <memory>
#include <span>

#include "base/pid.h"
#include "base/result.h"
#include "kernel/crowding.h"
#include "plan/file_plan.h"
#include "records.h"

namespace utrace::live {

using SiteId = std::uint32_t;  // the id of its first action
using AccountId = std::uint16_t;

// Its probes are in place until it is destroyed. That returns at once, and they go a moment later.
class KernelLink {
 public:
  virtual ~KernelLink() = default;
};

struct LinkOrder {
  const plan::PlannedFile& file;
  Pid pid = 0;  // 0 for every process that maps the file
  plan::SiteKind kind = plan::SiteKind::breakpoint;
  std::span<const std::uint64_t> offsets;
  std::span<const std::uint64_t> cookies;
  std::span<const std::uint64_t> semaphores;  // 0 for a site without one
};

// All that the control side does to the kernel's probes, so that a test can take the kernel's
// place.
class ProbeKernel {
 public:
  virtual ~ProbeKernel() = default;

  // The counts of hits and costs, which the kernel's side keeps changing.
  virtual shared_state& shared() = 0;
  virtual Result<> set_actions(std::span<const std::uint32_t> ids,
                               std::span<const site_action> actions) = 0;
  virtual Result<> set_program(std::uint32_t id, const capture_program& program) = 0;
  virtual void erase_program(std::uint16_t id) = 0;

  // All of the sites or none. See kernel::is_refusal.
  virtual Result<std::unique_ptr<KernelLink>> link(const LinkOrder& order) = 0;
  // What a running target loses for one site that goes in or out, by how long that has lately
  // taken. Each write to its code interrupts the CPUs that it is on. Waits in probes come on top.
  virtual std::uint64_t site_switch_ns() const = 0;
  // True if from now on the caller goes before a crowd, and none of it runs while sites switch.
  virtual bool adapt_to(kernel::Crowding crowding) = 0;
  // Names the links that have been destroyed so far, and tells whether their probes have all gone.
  virtual std::uint64_t close_ticket() const = 0;
  virtual bool has_closed(std::uint64_t ticket) const = 0;
  virtual std::size_t closing_count() const = 0;

  // Nothing where the process's memory cannot be read.
  virtual std::optional<bool> has_breakpoint(Pid pid, std::uint64_t address) const = 0;
};

}  // namespace utrace::live
