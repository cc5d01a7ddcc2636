#include "live/targets/tracker.h"

#include <algorithm>

#include "base/units.h"

namespace utrace::live {
namespace {

constexpr std::uint64_t kFirstRescanGapNs = 10 * kMillisecond;
constexpr std::uint64_t kLastRescanGapNs = kSecond;
constexpr std::uint64_t kClosePollNs = 2 * kMillisecond;

// Such a failure says nothing of the process, and a later try may work.
bool is_shortage(const Error& error) {
  return error.system_error == EMFILE || error.system_error == ENFILE ||
         error.system_error == ENOMEM;
}

bool has_functions(const MappedPlan& mapped) { return mapped.plan->has_functions(); }

bool has_lost_leader(const process::ProcessStatus& status) {
  return status.state == 'Z' && status.threads > 1;
}

void rescan_soon(Target& target, std::uint64_t now_ns) {
  target.rescan_gap_ns = kFirstRescanGapNs;
  target.rescan_ns = now_ns + kFirstRescanGapNs;
}

}  // namespace

bool Tracker::is_planning() const {
  return !edits_.empty() || std::ranges::any_of(targets_, [](const auto& entry) {
    return entry.second.is_planning();
  });
}

Result<AccountId> Tracker::free_account() {
  // Account 0 is no one's. A process takes the next free one, as late hits may still name the last.
  for (int tries = 0; tries < MAX_ACCOUNTS; ++tries) {
    last_account_ = last_account_ % (MAX_ACCOUNTS - 1) + 1;
    if (!accounts_in_use_[last_account_]) return last_account_;
  }
  return fail("more than the limit of {} processes would be traced at once", MAX_ACCOUNTS - 1);
}

Result<Target*> Tracker::start_watching(Pid pid) {
  const AccountId account = UTRACE_TRY(free_account());
  UTRACE_TRY(host_.watch(pid, account));
  accounts_in_use_[account] = true;
  return &(targets_[pid] = {account});
}

Result<AccountId> Tracker::open_shared_account() {
  const AccountId account = UTRACE_TRY(free_account());
  accounts_in_use_[account] = true;
  shared_accounts_.insert(account);
  return account;
}

void Tracker::close_shared_account(AccountId account) {
  accounts_in_use_[account] = false;
  shared_accounts_.erase(account);
}

void Tracker::add_started(Pid pid, bool in_time, AccountId shared_program) {
  if (targets_.contains(pid) && host_.has_exited(pid)) on_exit(pid);
  const Result<Target*> added = targets_.contains(pid) ? &targets_.at(pid) : start_watching(pid);
  if (!added) {
    if (shared_program == 0) note_missed_process();
    return fail_plan(pid, 0, added.error());
  }
  Target& target = **added;
  target.was_running = false;
  start_program(pid, target, in_time || shared_program != 0);
  target.reached_loader = !in_time;
  target.shared_program = shared_program;
  target.was_served_at_start = shared_program != 0;
}

Result<> Tracker::add_light(Pid pid, AccountId shared_program) {
  Target& target = *UTRACE_TRY(start_watching(pid));
  target.shared_program = shared_program;
  target.was_served_at_start = target.is_light = target.was_running = true;
  target.program_since_ns = host_.now_ns();
  mailbox_.post(decode::ProcessReady{pid, host_.thread_names(pid)});
  return {};
}

void Tracker::plan_light(Pid pid, bool in_time) {
  Target& target = targets_.at(pid);
  target.misses_first_calls = !in_time;
  target.was_served_at_start = in_time;
  order_plan(pid, target);
}

void Tracker::note_missed_process() {
  if (!attachments_.has_begun()) return;
  notes_.add("a process ended before its probes were in place, so all counts are marked sampled");
  attachments_.mark_all_sampled();
}

Result<> Tracker::add(Pid pid, bool was_running) {
  Target& target = *UTRACE_TRY(start_watching(pid));
  target.was_running = was_running;
  start_program(pid, target, true);
  return {};
}

void Tracker::add_child(Pid child, Pid parent, bool in_time) {
  if (targets_.contains(child) && host_.has_exited(child)) on_exit(child);
  if (targets_.contains(child)) return;
  const Result<Target*> target = start_watching(child);
  if (!target) return fail_plan(child, 0, target.error());
  const auto found = targets_.find(parent);
  if (!in_time || found == targets_.end() || !found->second.plan || found->second.is_planning())
    return start_program(child, **target, true);
  (*target)->program_since_ns = host_.now_ns();
  take_plan(child, 0, found->second.plan);
}

void Tracker::order_plan(Pid pid, Target& target) {
  PlanOrder order{
      pid, target.last_order = ++serial_, {}, {}, {}, target.was_running, target.reached_loader};
  target.is_light = false;
  if (target.plan) {
    order.hazards = target.plan->hazards;
    for (const MappedPlan& mapped : target.plan->files) {
      order.files.push_back(mapped.key);
      if (mapped.is_program) order.program = mapped.key;
    }
  }
  host_.order_plan(std::move(order));
}

void Tracker::start_program(Pid pid, Target& target, bool in_time) {
  if (std::exchange(target.plan, nullptr)) attachments_.remove_process(pid, false);
  target.program_since_ns = host_.now_ns();
  target.misses_first_calls = !in_time;
  target.reached_loader = false;
  order_plan(pid, target);
  target.first_order = target.last_order;
  rescan_soon(target, target.program_since_ns);
}

void Tracker::on_exec(Pid pid, std::uint64_t time_ns) {
  const auto found = targets_.find(pid);
  if (found == targets_.end() || found->second.program_since_ns > time_ns) return;
  found->second.was_running = false;
  if (!host_.is_escorted({pid, pid}, 0)) start_program(pid, found->second, false);
}

void Tracker::on_hold(const Hold& hold) {
  Pid pid = hold.thread.pid;
  if (hold.kind == Hold::Kind::forked) {
    add_child(hold.child, pid, true);
    pid = hold.child;
  }
  const auto found = targets_.find(pid);
  if (found == targets_.end()) return release(hold);
  Target& target = found->second;
  switch (hold.kind) {
    case Hold::Kind::forked:
    case Hold::Kind::started: break;
    case Hold::Kind::loader:
      target.reached_loader = true;
      order_plan(pid, target);
      break;
    case Hold::Kind::executed:
      target.was_running = false;
      start_program(pid, target, true);
      break;
    case Hold::Kind::remap:
    case Hold::Kind::protect:
      if (target.is_light) plan_light(pid, true);
      if (target.plan) return finish_hold(hold, target);
  }
  if (!target.is_planning()) return release(hold);
  target.holds.emplace_back(target.last_order, hold);
}

void Tracker::finish_hold(const Hold& hold, Target& target) {
  if (hold.kind == Hold::Kind::remap || hold.kind == Hold::Kind::protect)
    clean_copies(hold, target);
  release(hold);
}

void Tracker::clean_copies(const Hold& hold, Target& target) {
  for (const MappedPlan& file : target.plan ? target.plan->files : std::vector<MappedPlan>()) {
    const Result<bool> cleaned = host_.clean_copy(hold, file);
    if (!cleaned) {
      notes_.add(fmt::format(
          "warning: process {} is replacing its code with a copy that may hold breakpoints, which "
          "would end it, and utrace {}",
          hold.thread.pid, cleaned.error().message));
    }
    if (cleaned && !*cleaned) continue;
    // The program may end before the next plan says which functions this has cost.
    if (has_functions(file)) notes_.add(moved_code_note(file.plan->file->name));
    rescan_soon(target, host_.now_ns());
  }
}

void Tracker::release(const Hold& hold) {
  held_ns_ += host_.now_ns() - hold.since_ns;
  const auto waiter = targets_.find(hold.child != 0 ? hold.child : hold.thread.pid);
  if (host_.release(hold.id) || hold.is_late || waiter == targets_.end()) return;
  const auto& [pid, target] = *waiter;
  const bool was_served = target.was_served_at_start ||
                          (target.shared_program != 0 && hold.kind != Hold::Kind::started);
  if (was_served || (!settings_.watches && host_.has_exited(pid))) return;
  notes_.add(fmt::format("{} took too long to prepare, and its first calls may be missing",
                         hold.kind == Hold::Kind::loader ? "a library" : "a program"));
  if (settings_.watches) target.plan ? attachments_.mark_missed(pid) : note_missed_process();
}

void Tracker::release_holds(Pid pid, std::uint64_t serial) {
  const auto found = targets_.find(pid);
  if (found == targets_.end()) return;
  std::erase_if(found->second.holds, [&](const auto& waiting) {
    if (waiting.first <= serial) finish_hold(waiting.second, found->second);
    return waiting.first <= serial;
  });
}

void Tracker::on_exit(Pid pid) {
  const auto found = targets_.find(pid);
  if (found == targets_.end()) return;
  const Target& target = found->second;
  for (const auto& [serial, hold] : target.holds) host_.release(hold.id);
  // One that is killed while it is held has missed nothing, but it cannot be told from one that
  // gave up waiting.
  if (settings_.watches && !target.plan && !target.was_served_at_start && target.is_planning())
    note_missed_process();
  accounts_in_use_[found->second.account] = false;
  targets_.erase(found);
  attachments_.remove_process(pid, true);
  host_.forget(pid);
  finish_edits();
}

void Tracker::drop(Pid pid) {
  if (const auto found = targets_.find(pid); found != targets_.end()) {
    found->second.answered = found->second.last_order;  // so no calls count as missed
    return on_exit(pid);
  }
  if (!host_.has_child(pid)) return;
  host_.disown(pid);
  mailbox_.post(decode::ProcessUnprobed{pid, true});
}

void Tracker::fail_plan(Pid pid, std::uint64_t serial, const Error& error) {
  const auto found = targets_.find(pid);
  if (!attachments_.has_begun() && found != targets_.end() && !found->second.plan) {
    failures_.emplace_back(pid, error);
    return on_exit(pid);
  }
  release_holds(pid, serial);
  if (error.system_error == ESRCH || (found != targets_.end() && host_.has_exited(pid))) {
    if (settings_.watches && found != targets_.end() && !found->second.plan &&
        !found->second.was_served_at_start)
      note_missed_process();
    return;
  }
  if (!is_shortage(error)) {
    const std::string who = settings_.watches ? "a process" : fmt::format("process {}", pid);
    return notes_.add(fmt::format("{} is not traced in full: {}", who, error.message));
  }
  notes_.add(fmt::format("{}; some calls may be missing, so all counts are marked sampled",
                         error.message));
  attachments_.mark_all_sampled();
  if (found != targets_.end()) found->second.rescan_ns = host_.now_ns() + kLastRescanGapNs;
}

void Tracker::drop_file(process::FileKey key) {
  for (auto& [pid, target] : targets_) {
    if (!target.plan || std::ranges::count(target.plan->files, key, &MappedPlan::key) == 0)
      continue;
    auto rest = std::make_shared<ProcessPlan>(*target.plan);
    std::erase_if(rest->files, [&](const MappedPlan& mapped) { return mapped.key == key; });
    target.plan = rest;
    std::ignore = attachments_.set_process(pid, link_owner(pid, target), rest->files);
  }
}

void Tracker::on_planned(Pid pid, std::uint64_t serial, Result<ProcessPlan> plan) {
  // A file's notes come only with its first plan, be that of use or not.
  for (const std::string& note : plan ? plan->notes : std::vector<std::string>()) notes_.add(note);
  for (const process::FileKey key : plan ? plan->overwritten : std::vector<process::FileKey>())
    drop_file(key);
  // The kernel keeps the instruction at each site for as long as any link has it, and would run
  // the old file's in the new one. Later plans keep their turn.
  if (plan && !plan->overwritten.empty()) overwritten_ticket_ = kernel_.close_ticket();
  const auto found = targets_.find(pid);
  if (found == targets_.end() || serial < found->second.first_order) return;
  if (!plan) {
    found->second.answered = serial;
    fail_plan(pid, serial, plan.error());
    return finish_edits();
  }
  unmatched_types_ = plan->unmatched_types;
  auto take = [=, this, shared = std::make_shared<const ProcessPlan>(std::move(*plan))] {
    take_plan(pid, serial, shared);
  };
  if (kernel_.has_closed(overwritten_ticket_)) return take();
  after_closes_.push_back({overwritten_ticket_, std::move(take)});
}

LinkOwner Tracker::link_owner(Pid pid, const Target& target) const {
  return {target.link_thread != 0 ? target.link_thread : pid, target.account};
}

void Tracker::tell_of(Pid pid, Target& target, const ProcessPlan& plan) {
  if (plan.constants) mailbox_.post(plan.constants->inherited_by(pid));
  if (plan.address_space && plan.address_space->pid == pid) mailbox_.post(*plan.address_space);
  if (plan.hazards.debugger != 0) {
    notes_.add(
        fmt::format("process {} is under a debugger, process {}: until utrace ends, set no "
                    "breakpoint in a traced function, as the two would overwrite each other's",
                    pid, plan.hazards.debugger));
  }
  if (!std::exchange(target.misses_first_calls, false)) return;
  if (settings_.follow_children && std::ranges::none_of(plan.files, has_functions)) return;
  if (settings_.watches) return tell_of_late_start(pid, plan);
  notes_.add(fmt::format("process {} now runs {}: its first calls are missing{}", pid, plan.program,
                         settings_.follow_children ? "" : " (-f would catch them)"));
}

void Tracker::tell_of_late_start(Pid pid, const ProcessPlan& plan) {
  if (!attachments_.has_begun()) return;
  notes_.add(
      fmt::format("a process of {} was already running when its probes went in: its first calls "
                  "are missing, so the counts are marked sampled",
                  plan.program));
  attachments_.mark_missed(pid);
}

void Tracker::take_plan(Pid pid, std::uint64_t serial, std::shared_ptr<const ProcessPlan> plan) {
  const auto found = targets_.find(pid);
  if (found == targets_.end() ||
      serial < std::max(found->second.first_order, found->second.answered))
    return;
  Target& target = found->second;
  target.answered = serial;
  if (review_plan_) review_plan_(pid, *plan);
  const Result<> attached = attachments_.set_process(pid, link_owner(pid, target), plan->files);
  if (!attached) {
    target.plan = nullptr;
    return fail_plan(pid, serial, attached.error());
  }
  const std::shared_ptr<const ProcessPlan> before = std::exchange(target.plan, plan);
  if (!before) attachments_.set_ready(pid, host_.thread_names(pid));
  tell_of(pid, target, *plan);
  if (plan->lack && is_shortage(*plan->lack)) fail_plan(pid, 0, *plan->lack);

  // A library that is unloaded can be written over and loaded again at once. The kernel would plant
  // the old breakpoints in the new code, so the thread goes on only when those are gone.
  const auto is_unloaded = [&](const MappedPlan& old) {
    return !old.plan->sites.empty() &&
           std::ranges::count(plan->files, old.key, &MappedPlan::key) == 0;
  };
  if (before && std::ranges::any_of(before->files, is_unloaded)) {
    after_closes_.push_back({kernel_.close_ticket(), [=, this] { release_holds(pid, serial); }});
  } else {
    release_holds(pid, serial);
  }
  finish_edits();
}

void Tracker::replan_all() {
  for (auto& [pid, target] : targets_) {
    if (!target.is_planning() && !target.is_light) order_plan(pid, target);
  }
}

void Tracker::edit(PlanEdit::Kind kind, std::span<const FunctionId> functions, EditDone done,
                   const std::vector<std::uint64_t>& addresses) {
  std::vector<PlanEdit> edits;
  std::set<const plan::PlannedFile*> files;
  for (const FunctionId id : functions) {
    const auto found = attachments_.table().functions().find(id);
    if (found == attachments_.table().functions().end()) continue;
    auto file = found->second->module->file.lock();
    if (!file) continue;
    files.insert(file.get());
    edits.push_back({kind, std::move(file), found->second->index, addresses});
  }
  if (edits.empty()) return done({});
  edits_.push_back({++serial_, edits.back().file, std::nullopt, std::move(done)});
  host_.order_edits(serial_, std::move(edits));
  const auto is_edited = [&](const MappedPlan& mapped) {
    return files.contains(mapped.plan->file.get());
  };
  for (auto& [pid, target] : targets_) {
    if (target.is_planning() || (target.plan && std::ranges::any_of(target.plan->files, is_edited)))
      order_plan(pid, target);
  }
}

void Tracker::on_edited(std::uint64_t serial, std::vector<plan::FunctionIndex> callees) {
  std::ranges::find(edits_, serial, &Edit::serial)->callees = std::move(callees);
  finish_edits();
}

void Tracker::finish_edits() {
  while (!edits_.empty() && edits_.front().callees) {
    const auto waits = [&](const auto& entry) {
      return entry.second.is_planning() && entry.second.answered < edits_.front().serial;
    };
    if (std::ranges::any_of(targets_, waits)) return;
    const Edit edit = std::move(edits_.front());
    edits_.pop_front();
    std::vector<FunctionId> callees;
    for (const Module& module : attachments_.table().modules()) {
      if (module.file.lock() != edit.file) continue;
      for (const plan::FunctionIndex index : *edit.callees) {
        const auto found = module.functions.find(index);
        if (found != module.functions.end()) callees.push_back(found->second.id);
      }
    }
    edit.done(callees);
  }
}

// The kernel looks for a link's process through its main thread. Without that it finds no use for a
// breakpoint whenever any link on the same instruction closes.
void Tracker::review_leaderless(Pid pid) {
  if (settings_.links_follow_one_thread ||
      attachments_.has_all_breakpoints(pid, host_.living_thread(pid)))
    return;
  notes_.add(fmt::format(
      "the main thread of process {} has exited, so the kernel does not keep its probes "
      "in place: calls may be missing, and the counts are marked sampled",
      pid));
  attachments_.mark_missed(pid);
}

void Tracker::review_at_end() {
  for (const auto& [pid, target] : targets_) {
    const auto status = target.plan ? host_.status(pid) : std::nullopt;
    if (status && has_lost_leader(*status)) review_leaderless(pid);
  }
}

// What no hook and no tracepoint tells of.
void Tracker::inspect(Pid pid, Target& target) {
  const auto status = target.plan ? host_.status(pid) : std::nullopt;
  if (!status) return;
  Hazards hazards = target.plan->hazards;
  hazards.add(*status);
  if (hazards != target.plan->hazards && !target.is_planning()) order_plan(pid, target);

  const bool has_no_leader = has_lost_leader(*status);
  if (has_no_leader) review_leaderless(pid);
  if (has_no_leader && settings_.awaits_libraries && !settings_.links_follow_one_thread) {
    notes_.add(
        fmt::format("the main thread of process {} has exited, so the kernel plants no "
                    "more probes in it: a library that it loads from now on is not traced",
                    pid));
  }
  if (has_no_leader && settings_.links_follow_one_thread) {
    const Pid thread = host_.living_thread(pid);
    if (std::exchange(target.link_thread, thread) != thread) {
      std::ignore = attachments_.set_process(pid, link_owner(pid, target), target.plan->files);
      notes_.add(fmt::format(
          "the thread that held the probes of process {} has exited, and this kernel takes them "
          "out with it: they are back, and the counts are marked sampled",
          pid));
    }
  }
  for (const MappedPlan& mapped : std::vector(target.plan->files)) {
    if (mapped.plan->sites.empty() || !host_.was_overwritten(mapped)) continue;
    notes_.add(
        fmt::format("{} was written over while process {} had it loaded: its calls there are "
                    "no longer traced",
                    mapped.plan->file->name, pid));
    attachments_.mark_sampled(pid);
    drop_file(mapped.key);
  }
}

void Tracker::tend() {
  std::vector<std::function<void()>> due;
  std::erase_if(after_closes_, [&](AfterClose& waiting) {
    if (!kernel_.has_closed(waiting.ticket)) return false;
    due.push_back(std::move(waiting.then));
    return true;
  });
  for (const auto& then : due) then();

  const std::uint64_t now_ns = host_.now_ns();
  const bool inspects = now_ns >= next_inspection_ns_;
  if (inspects) {
    next_inspection_ns_ = now_ns + kSecond;
    attachments_.retry();
  }
  for (auto& [pid, target] : targets_) {
    if (inspects) inspect(pid, target);
    if (target.rescan_ns == 0 || now_ns < target.rescan_ns) continue;
    target.rescan_gap_ns *= 3;
    const bool goes_on = target.rescan_gap_ns != 0 && target.rescan_gap_ns <= kLastRescanGapNs;
    target.rescan_gap_ns = goes_on ? target.rescan_gap_ns : 0;
    target.rescan_ns = goes_on ? now_ns + target.rescan_gap_ns : 0;
    if (!target.is_planning()) order_plan(pid, target);
  }
}

std::uint64_t Tracker::due_ns() const {
  std::uint64_t due_ns =
      after_closes_.empty() ? next_inspection_ns_ : host_.now_ns() + kClosePollNs;
  for (const auto& [pid, target] : targets_) {
    if (target.rescan_ns != 0) due_ns = std::min(due_ns, target.rescan_ns);
  }
  return due_ns;
}

}  // namespace utrace::live
