#pragma once

// A kernel and its processes for the control side to work on, with a clock that tests move.

#include <deque>
#include <functional>

#include "base/units.h"
#include "live/budget/governor.h"

namespace utrace::live {

inline constexpr kernel::ProbeCosts kFakeCosts{1000, 10000, 500, false, false, 2000};
// As measured on a virtual machine. It passes for the caller, and a running target loses it too.
inline constexpr std::uint64_t kSiteSwitchNs = 6 * kMicrosecond;

// Function N has its entry at offset 16 N, and its exit 8 bytes on, or 12 in a careful plan. Those
// that are `jumpers` also end at the exit of function 0, until they stop following it.
struct FakeFile {
  FakeFile(std::uint64_t inode, std::size_t functions) : key{1, inode}, functions(functions) {}

  MappedPlan plan(bool careful, bool is_program);
  // As a planner does with a file that no process has had for long, or that has changed.
  void forget() { planned = nullptr, plans = {}; }

  process::FileKey key;
  std::size_t functions;
  std::set<plan::FunctionIndex> jumpers;
  std::set<plan::FunctionIndex> with_many_exits;  // which lie after all functions
  std::shared_ptr<const plan::PlannedFile> planned;
  std::array<plan::SharedPlan, 2> plans;
};

class FakeMachine final : public ProbeKernel, public Host {
 public:
  struct Process {
    std::vector<FakeFile*> files;  // the program first
    bool alive = true;
    bool catches_profiling_signal = false;
    bool has_patched_code = false;
    bool remaps_code = false;
    unsigned threads = 1;
    std::optional<target> role;  // as the kernel's side has it
    std::uint64_t cpu_ns = 0;
    std::optional<HoldId> hold;
    thread_cost cost{};
  };
  struct Probe {
    Pid pid = 0;
    const plan::PlannedFile* file = nullptr;
    std::uint64_t cookie = 0;
  };

  // The probes that fire in that process at that place, the newest first.
  std::vector<Probe> probes_at(Pid pid, const FakeFile& file, std::uint64_t offset) const;
  // Counts and charges hits as the BPF program does. Gives their cost.
  std::uint64_t count_hits(Pid pid, const Probe& probe, std::uint32_t count);
  // Lets time pass, in which `meanwhile` runs the targets and closing links lose their probes.
  void pass(std::uint64_t duration_ns);
  void finish_closing();
  std::size_t probe_count() const { return probes_.size(); }

  std::uint64_t time_ns = kSecond;
  std::uint64_t site_cost_ns = kSiteSwitchNs;  // as the budget is told it
  double rivals = 0;
  double idle_cpus = 0;
  std::uint64_t own_cpu_ns = 0;
  kernel::Crowding crowding = kernel::Crowding::some;
  std::function<void(std::uint64_t duration_ns)> meanwhile;
  std::optional<kernel::ThreadBrake> brake;
  std::map<Pid, Process> processes;
  std::set<Pid> watched;
  std::map<std::uint32_t, site_action> actions;
  std::set<std::uint16_t> programs;
  std::deque<std::variant<PlanOrder, std::pair<std::uint64_t, std::vector<PlanEdit>>>> orders;
  std::vector<record_header> alerts;
  std::set<std::pair<const plan::PlannedFile*, std::uint64_t>> refused;
  std::function<bool()> runs_short = [] { return false; };  // of descriptors or memory
  bool outsiders = false;
  std::uint64_t switched_sites = 0;  // in or out

  shared_state& shared() override { return *shared_; }
  Result<> set_actions(std::span<const std::uint32_t> ids,
                       std::span<const site_action> given) override;
  Result<> set_program(std::uint32_t id, const capture_program&) override;
  void erase_program(std::uint16_t id) override { programs.erase(id); }
  Result<std::unique_ptr<KernelLink>> link(const LinkOrder& order) override;
  std::uint64_t site_switch_ns() const override { return site_cost_ns; }
  bool adapt_to(kernel::Crowding now) override {
    return (crowding = now) == kernel::Crowding::crowd;
  }
  std::uint64_t close_ticket() const override { return closes_begun_; }
  bool has_closed(std::uint64_t ticket) const override {
    return closes_begun_ - closing_.size() >= ticket;
  }
  std::size_t closing_count() const override { return closing_.size(); }
  std::optional<bool> has_breakpoint(Pid, std::uint64_t) const override { return true; }

  std::uint64_t now_ns() const override { return time_ns; }
  Result<> watch(Pid pid, AccountId account) override;
  void forget(Pid pid) override { watched.erase(pid); }
  bool has_exited(Pid pid) const override { return !processes.at(pid).alive; }
  std::optional<process::ProcessStatus> status(Pid pid) const override;
  Pid living_thread(Pid pid) const override { return pid; }
  std::vector<trace::ThreadName> thread_names(Pid) const override { return {}; }
  unsigned cpu_count() const override { return 2; }
  std::uint64_t idle_time_ns() const override { return idle_ns_; }
  double rivals_per_cpu() const override { return rivals; }
  std::uint64_t own_cpu_time_ns() const override { return own_cpu_ns; }
  std::uint64_t cpu_time_ns(Pid pid) const override { return processes.at(pid).cpu_ns; }
  bool has_child(Pid pid) const override { return !has_exited(pid) && processes.at(pid).role; }
  void disown(Pid child) override { processes.at(child).role.reset(); }
  bool has_outsiders(const MappedPlan&) const override { return outsiders; }
  bool was_overwritten(const MappedPlan&) const override { return false; }
  void order_plan(PlanOrder order) override { orders.emplace_back(std::move(order)); }
  void order_edits(std::uint64_t serial, std::vector<PlanEdit> edits) override {
    orders.emplace_back(std::pair(serial, std::move(edits)));
  }
  bool is_escorted(trace::ThreadId thread, Pid child) const override {
    return processes.at(child != 0 ? child : thread.pid).hold.has_value();
  }
  bool release(HoldId hold) override;
  Result<bool> clean_copy(const Hold&, const MappedPlan&) override { return false; }

 private:
  class FakeLink;
  using Probes = std::multimap<std::uint64_t, Probe>;  // by offset

  std::unique_ptr<shared_state> shared_ = std::make_unique<shared_state>();
  Probes probes_;
  std::deque<std::vector<Probes::iterator>> closing_;
  std::uint64_t closes_begun_ = 0;
  std::uint64_t idle_ns_ = 0;
};

// The control side on a FakeMachine, wired as the Controller wires it.
struct FakeControl {
  struct Settings {
    std::optional<double> limit;
    bool follow = false;
    bool watches = false;
  };
  FakeControl(FakeMachine& machine, const Settings& settings);

  // Takes the next order as a planner would. False if there was none.
  bool answer_order();
  // What the control thread does when it wakes.
  void step();
  // Until the trace has begun, with these processes as its targets.
  void start(const std::vector<Pid>& pids);
  std::uint64_t due_ns() const;

  FakeMachine& machine;
  decode::Mailbox mailbox;
  Notes notes{mailbox};
  CostGauges gauges;
  Attachments attachments;
  Tracker tracker;
  Children children;
  Governor governor;
};

}  // namespace utrace::live
