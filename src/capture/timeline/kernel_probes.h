#pragma once

#include <array>

#include "capture/stream/mailbox.h"
#include "capture/timeline/kernel_functions.h"
#include "capture/timeline/timeline_options.h"
#include "symbolizer/binary.h"

struct timeline_bpf;

namespace utrace::capture {

// The programs that watch the kernel's side of the targets, and their share of the budget.
class KernelProbes {
 public:
  // Attached, and silent until `go_live`. `match` is --match.
  static Result<KernelProbes> attach(const TimelineOptions& options, std::string_view match,
                                     BpfPrograms& programs, Mailbox& mailbox);

  const KernelFunctions& functions() const { return functions_; }

  void go_live();
  // Posts the state that each of its threads is in, as one that hangs will never report it.
  void find_states(Pid pid);
  // Lets calls into the kernel find the goroutine that made them.
  void expect_go(const symbolizer::GoRuntime& go);

  // The cost since the last call, which is also added to the tally.
  std::uint64_t take_cost_ns();
  void clear_tally() { tally_ns_ = {}; }
  // Pauses the costliest sources until the tally of the rest fits. False if it did already.
  bool shed(std::uint64_t allowance_ns);
  void resume_all();

 private:
  KernelProbes(timeline_state& state, Mailbox& mailbox) : state_(&state), mailbox_(&mailbox) {}
  static void release(timeline_bpf* skeleton);
  Result<> load(const TimelineOptions& options, BpfPrograms& programs);

  timeline_state* state_;
  Mailbox* mailbox_;
  Owned<timeline_bpf, release> skeleton_;
  KernelFunctions functions_;
  std::array<bool, TIMELINE_SOURCES> wanted_{};
  std::array<std::uint64_t, TIMELINE_SOURCES> taken_ns_{};
  std::array<std::uint64_t, TIMELINE_SOURCES> tally_ns_{};
};

}  // namespace utrace::capture
