#pragma once

#include <linux/types.h>

#include <atomic>
#include <memory>
#include <span>

#include "base/atomically.h"
#include "base/bytes.h"
#include "base/handle.h"
#include "capture_program.h"
#include "kernel/kernel_features.h"
#include "process/process.h"
#include "records.h"

struct bpf_object;
struct utrace_bpf;

namespace utrace::kernel {

enum class LinkKind : std::uint8_t {
  automatic,
  multi,  // uprobe_multi: one link for any number of sites
  perf,   // a perf event for each site
};

// When one thread's probes wake the control side. See bpf/brake.h.
struct ThreadBrake {
  std::uint64_t repayment = 0;
  std::uint64_t credit_ns = 0;
  std::uint64_t refund_ns = 0;
};

// Which calls get their callers. See bpf/callers.h.
struct StackChoice {
  bool failed = false;
  std::uint64_t least_ns = 0;

  bool takes_all() const { return !failed && least_ns == 0; }
};

struct BpfOptions {
  std::uint64_t ring_bytes = 4 << 20;  // a power of two
  std::optional<std::uint64_t> rings;  // of that size each; by default as the machine needs
  bool follow_children = false;
  // See bpf/shared_programs.h and bpf/tasks.h.
  bool watches_names = false;
  bool leaves_at_exec = false;
  LinkKind links = LinkKind::automatic;
  std::uint32_t counters = 0;  // how many to read at each hit
  ThreadBrake brake;
  std::optional<StackChoice> stacks;
};

// What another BPF object needs to work beside the main one.
struct MainObject {
  std::uint32_t pid_namespace;
  std::uint64_t wake_bytes;
  std::uint32_t ring_count;
  int shared_map;
  int rings_map;
  int cpu_counters_map;
  int thread_counters_map;
};

// The loaded programs and their maps.
class BpfPrograms {
 public:
  static Result<BpfPrograms> load(const BpfOptions& options);

  LinkKind link_kind() const { return link_kind_; }
  const KernelFeatures& features() const { return features_; }
  int hit_program() const;
  int hook_program() const;
  // See bpf/spinning.h. Both are negative where uprobes can sleep.
  int introducing_program() const;
  int standstill_program() const;
  // See bpf/switching.h. Negative without a budget.
  int announcing_program() const;
  const std::vector<int>& record_rings() const { return record_rings_; }
  int alerts_ring() const;
  int holds_ring() const;
  int targets_map() const;
  int shared_programs_map() const;
  int watched_names_map() const;
  shared_state& shared() const;
  MainObject main_object() const;

  Result<> set_actions(std::span<const std::uint32_t> ids, std::span<const site_action> actions);
  Result<> set_capture_program(std::uint32_t id, const capture_program& program);
  void erase_capture_program(std::uint32_t id);
  Result<> add_target(Pid pid, std::uint16_t account);
  // For a target. 0 is none.
  void set_shared_program(Pid pid, std::uint16_t account);
  bool has_target(Pid pid) const;
  // For a child that is about to lose its inherited breakpoints. Books its CPU time so far, as the
  // kernel's side does for one that ends with them.
  void book_inheritor(Pid pid);
  // False if it was not there: it has ended, or it is an inheritor that called exec.
  bool remove_target(Pid pid);
  // How often the kernel has not run the programs that see forks, execs and exits.
  std::uint64_t skipped_runs() const;

 private:
  static void release(utrace_bpf* skeleton);

  Result<> load_skeleton(const BpfOptions& options);
  void adapt_to_kernel();
  Result<> add_rings(std::uint64_t bytes);
  Result<> add_action_page(Fd page);

  Owned<utrace_bpf, release> skeleton_;
  std::vector<Fd> action_pages_;
  std::vector<Fd> more_rings_;
  std::vector<int> record_rings_;
  LinkKind link_kind_ = LinkKind::multi;
  KernelFeatures features_;
};

// Runs one of the programs that are not attached, in the calling thread. False if it gives 0, or is
// not loaded.
bool run_program(int program, std::uint64_t argument);

// While a task is preempted within a tracepoint's program, its CPU does not run that program for
// any other. This is how often that has happened, for any process on the machine.
std::uint64_t skipped_runs_of(const bpf_object& programs);

}  // namespace utrace::kernel
