#include "live/targets/children.h"

#include <algorithm>

#include "base/units.h"

namespace utrace::live {
namespace {

// Most children call exec or exit sooner than this, and need nothing.
constexpr std::uint64_t kGraceNs = 20 * kMillisecond;
constexpr std::uint64_t kCalmAfterNs = 5 * kSecond;
constexpr std::uint64_t kOutsiderPauseNs = 10 * kSecond;
constexpr std::uint64_t kOutsiderSearchGapNs = 100 * kMillisecond;
constexpr std::uint64_t kSweepGapFactor = 20;
// Fewer in a second are no forking server, however long each took.
constexpr std::size_t kForksOfBusySecond = 4;
// Where no cost is too much, so many must have stayed in their program before one may be missed.
constexpr std::size_t kForksToTrust = 8;

}  // namespace

void Children::on_fork(trace::ThreadId parent, Pid child, std::uint64_t time_ns) {
  recent_forks_ns_.push_back(time_ns);
  if (recent_forks_ns_.size() > kForksOfBusySecond) recent_forks_ns_.pop_front();
  ++forks_in_one_program_;
  count_fork();
  if (settings_.follow && host_.is_escorted(parent, child)) return;
  if (settings_.follow && escorts_) return adopt({child, parent.pid, time_ns});
  if (young_.size() == MAX_TARGETS)
    std::erase_if(young_, [&](const Child& other) { return !host_.has_child(other.pid); });
  young_.push_back({child, parent.pid, time_ns});
}

void Children::adopt(const Child& child) {
  if (!file_wide_ && attachments_.has_begun()) {
    if (escorts_) {
      notes_.add(
          "a child was started by a raw system call or under a debugger, so it ran before its "
          "probes were in: its first calls are missing");
    }
    mailbox_.post(trace::Gap{.thread = {child.pid, child.pid}});
  }
  if (host_.has_child(child.pid)) tracker_.add_child(child.pid, child.parent, false);
}

void Children::on_exec(Pid pid, std::uint64_t time_ns, bool same_program) {
  if (!same_program) forks_in_one_program_ = 0;
  if (file_wide_ && same_program) return count_program_start();
  if (tracker_.targets().contains(pid)) return tracker_.on_exec(pid, time_ns);
  if (!file_wide_) return;
  notes_.add(
      "the target forks so often that its children no longer wait for their probes: where one runs "
      "another program, that program's first calls are missing");
  // Where no cost is too much, that is the last time.
  if (!settings_.has_budget) {
    end_file_wide();
    next_file_wide_ns_ = ~std::uint64_t{0};
  }
}

void Children::on_outsider() {
  end_file_wide();
  next_file_wide_ns_ = std::max(next_file_wide_ns_, host_.now_ns() + kOutsiderPauseNs);
}

// Null unless all that is traced is in one program, with one plan.
const MappedPlan* Children::only_traced_program() const {
  const MappedPlan* only = nullptr;
  for (const auto& [pid, target] : tracker_.targets()) {
    if (!target.plan) continue;
    for (const MappedPlan& mapped : target.plan->files) {
      if (!mapped.plan->has_functions()) continue;
      if (!mapped.is_program || (only != nullptr && only->plan != mapped.plan)) return nullptr;
      only = &mapped;
    }
  }
  return only;
}

bool Children::make_forks_cheaper() {
  const std::uint64_t now_ns = host_.now_ns();
  if (file_wide_ || !is_forking()) return file_wide_;
  const bool may_miss =
      !settings_.follow || settings_.has_budget || forks_in_one_program_ >= kForksToTrust;
  if (settings_.can_link_file_wide && may_miss && now_ns >= next_file_wide_ns_) {
    next_file_wide_ns_ = now_ns + kOutsiderSearchGapNs;
    const MappedPlan* program = only_traced_program();
    // A script's shell is no such program, and its children would be missed when they run one.
    const bool all_run_it = std::ranges::all_of(tracker_.targets(), [&](const auto& entry) {
      const auto& plan = entry.second.plan;
      return program != nullptr &&
             (!plan || (!plan->files.empty() && plan->files.front().plan == program->plan));
    });
    if (program != nullptr && all_run_it && !host_.has_outsiders(*program)) {
      attachments_.set_file_wide(program->plan);
      file_wide_ = attachments_.file_wide() != nullptr;
    }
  }
  const bool stops_escorts = settings_.follow && escorts_ && (file_wide_ || settings_.has_budget);
  if (stops_escorts) {
    escorts_ = false;
    attachments_.set_hook(plan::Hook::fork_or_exec, false);
  }
  if (stops_escorts && !file_wide_) {
    notes_.add(
        "making each child wait for its probes costs too much for the overhead budget: children "
        "are now traced from 20 ms after their start, and the counts are marked sampled");
    attachments_.mark_sampled(std::nullopt);
  }
  return file_wide_ || stops_escorts;
}

void Children::end_file_wide() {
  if (!std::exchange(file_wide_, false)) return;
  if (!settings_.follow) return attachments_.set_file_wide(nullptr);
  escorts_ = true;
  attachments_.set_hook(plan::Hook::fork_or_exec, true);
  // Links that have ended by themselves were gone before the hook was back.
  const bool misses_some = has_followed() || attachments_.file_wide() == nullptr;
  attachments_.set_file_wide(nullptr);
  if (!misses_some) return;
  notes_.add("some children were without probes for a moment, so the counts are marked sampled");
  attachments_.mark_sampled(std::nullopt);
}

bool Children::were_last_forks_within(std::uint64_t time_ns) const {
  return recent_forks_ns_.size() == kForksOfBusySecond &&
         host_.now_ns() < recent_forks_ns_.front() + time_ns;
}

bool Children::is_forking() const { return were_last_forks_within(kSecond); }

bool Children::forks_all_the_time() const { return were_last_forks_within(20 * kMillisecond); }

bool Children::has_followed() const {
  return settings_.follow && std::ranges::any_of(young_, [&](const Child& child) {
           return host_.has_child(child.pid);
         });
}

void Children::sweep(const std::vector<Pid>& children) {
  const std::uint64_t start_ns = host_.now_ns();
  for (const Pid child : children) host_.disown(child);
  // One sweep serves them all.
  if (std::ranges::none_of(
          children, [&](Pid child) { return attachments_.sweep_inherited(child).has_value(); }))
    return;
  // It holds up every fork, so a target that forks all the time is swept seldom.
  next_sweep_ns_ = start_ns + (host_.now_ns() - start_ns) * kSweepGapFactor;
}

void Children::tend() {
  const std::uint64_t now_ns = host_.now_ns();
  const bool is_calm = recent_forks_ns_.empty() || now_ns > recent_forks_ns_.back() + kCalmAfterNs;
  if (file_wide_ && (is_calm || attachments_.file_wide() == nullptr)) end_file_wide();
  if (is_calm && !std::exchange(escorts_, true))
    attachments_.set_hook(plan::Hook::fork_or_exec, true);
  if (now_ns < due_ns()) return;

  std::vector<Pid> living;
  while (!young_.empty() && now_ns >= young_.front().born_ns + kGraceNs) {
    Child child = young_.front();
    young_.pop_front();
    if (!host_.has_child(child.pid)) continue;
    if (settings_.follow) {
      adopt(child);
    } else if (file_wide_) {
      // File-wide links would put the breakpoints back, and they count what those cost.
      young_.push_back({child.pid, child.parent, now_ns});
    } else {
      living.push_back(child.pid);
    }
  }
  sweep(living);
}

std::uint64_t Children::due_ns() const {
  if (young_.empty()) return ~std::uint64_t{0};
  return std::max(young_.front().born_ns + kGraceNs, settings_.follow ? 0 : next_sweep_ns_);
}

}  // namespace utrace::live
