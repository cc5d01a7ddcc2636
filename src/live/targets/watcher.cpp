#include "live/targets/watcher.h"

#include <algorithm>

#include "base/units.h"
#include "hold_states.h"

namespace utrace::live {
namespace {

using Kind = process::Verdict::Kind;

constexpr std::uint64_t kLookGapNs = 100 * kMillisecond;
constexpr std::uint64_t kRemovalPollNs = 5 * kMillisecond;
// Each plan adds links on libc. Making one holds up the machine's forks for a moment, and every
// exec on the machine walks past all of them: 32 cost it 4%, and these under 1%.
constexpr std::size_t kMostPlansOfSharers = 8;
constexpr std::uint64_t kAgeForPlanNs = kSecond;
// A start after such a pause is held, so that a restarted server has all its probes from the first.
constexpr std::uint64_t kRareStartNs = 10 * kSecond;
constexpr unsigned kHoldsBeforeNote = 20;
constexpr std::size_t kMostForksHeldInLook = 4;
// A program that moves its code does so as it starts.
constexpr std::uint64_t kAgeOfSettledCodeNs = kSecond;
constexpr std::string_view kMayMoveCode = "the program may move its own code";

void note_frequent_holds(Notes& notes, const MappedPlan& program, std::string_view reason) {
  notes.add(
      fmt::format("{} starts often, and each start waits some milliseconds for utrace, because {}",
                  program.plan->file->name, reason));
}

}  // namespace

Watcher::Watcher(const Parts& parts, const Settings& settings)
    : parts_(parts),
      settings_(settings),
      programs_(parts.host, parts.watch_host, parts.kernel, parts.attachments, parts.tracker) {
  if (!settings_.shares_programs) return;
  parts_.tracker.set_plan_reviewer(
      [this](Pid pid, const ProcessPlan& plan) { review_plan(pid, plan); });
  review_fork_hook();
}

// --- Processes that the kernel tells of.

void Watcher::count_hold(SharedPrograms::Program* program) {
  const std::uint64_t now_ns = parts_.host.now_ns();
  if (program == nullptr) return unshared_starts_.add_held(now_ns);
  program->starts.add_held(now_ns);
  program->used_ns = now_ns;
  if (program->starts.held_in_a_row != kHoldsBeforeNote) return;
  note_frequent_holds(parts_.notes, program->plan,
                      program->may_remap_code ? kMayMoveCode
                      : settings_.plans_each  ? "callers and arguments need each process's mappings"
                                              : "a library in LD_PRELOAD may move its code");
}

void Watcher::start(Pid pid, bool in_time, AccountId account,
                    std::optional<std::uint64_t> fingerprint) {
  waiting_.erase(pid);
  young_.erase(pid);
  maybe_starting_.erase(pid);
  SharedPrograms::Program* program = programs_.find(account);
  const process::Verdict verdict = program != nullptr ? process::Verdict{Kind::file, program->file}
                                                      : parts_.watch_host.judge(pid);
  if (verdict.is_chosen()) {
    count_hold(program);
    parts_.tracker.add_started(pid, in_time, program != nullptr ? account : 0);
    if (program != nullptr) parts_.watch_host.assign(pid, account);
    return;
  }
  if (verdict.kind == Kind::gone) parts_.tracker.note_missed_process();
  if (verdict.kind == Kind::stranger && fingerprint) parts_.watch_host.pass_over(*fingerprint);
  parts_.tracker.drop(pid);
}

void Watcher::on_start(const Hold& hold) {
  const Pid pid = hold.thread.pid;
  if (hold.kind == Hold::Kind::started) {
    start(pid, !hold.is_late, hold.arguments[START_PROGRAM], hold.arguments[START_FINGERPRINT]);
    return parts_.tracker.on_hold(hold);
  }
  // It was escorted through its exec.
  const process::Verdict verdict = parts_.watch_host.judge(pid);
  start(pid, true, programs_.account_of(verdict.file), std::nullopt);
  Hold started = hold;
  started.kind = Hold::Kind::started;
  parts_.tracker.on_hold(started);
}

void Watcher::on_unheld_start(Pid pid, AccountId program) {
  if (!parts_.host.is_escorted({pid, pid}, 0)) start(pid, false, program, std::nullopt);
}

void Watcher::on_joined(Pid pid, AccountId account, bool by_exec) {
  if (programs_.find(account) != nullptr) maybe_starting_.erase(pid);
  SharedPrograms::Program* program = programs_.find(account);
  if (program == nullptr) return search_again(false);
  program->used_ns = parts_.host.now_ns();
  if (by_exec) {
    program->starts = {program->used_ns};
    parts_.children.count_program_start();
  } else {
    ++recent_forks_;
    parts_.children.count_fork();
  }
  young_[pid] = {account, program->used_ns};
}

// --- Sharing a program's links.

void Watcher::refuse_sharing(const MappedPlan& program, const std::string& reason) {
  unshareable_.push_back(program.plan->file);
  if (reason.empty()) return;
  parts_.notes.add(fmt::format(
      "each process of {} is held at its start for probes of its own, which takes milliseconds: {}",
      program.plan->file->name, reason));
}

AccountId Watcher::try_sharing(Pid pid, const MappedPlan& program) {
  const auto is_it = [&](const auto& file) { return file.lock() == program.plan->file; };
  if (std::ranges::any_of(unshareable_, is_it)) return 0;
  const process::FileKey file = parts_.watch_host.file_of(program);
  const process::Verdict verdict = parts_.watch_host.judge(pid);
  if (verdict.kind == Kind::gone || (verdict.is_chosen() && verdict.file != file)) return 0;
  if (verdict.kind != Kind::file) return refuse_sharing(program, ""), 0;

  std::vector<Pid> others;
  for (const auto& [other, target] : parts_.tracker.targets()) {
    if (other != pid && target.shared_program == 0) others.push_back(other);
  }
  for (const auto& [other, its_file] : waiting_) {
    if (its_file == file) others.push_back(other);
  }
  const auto has_changed_code = [&](Pid other) {
    return parts_.watch_host.has_changed_code(other, program);
  };
  if (!program.suits_all || std::ranges::any_of(others, has_changed_code))
    return refuse_sharing(program, "a process has changed its code"), 0;
  const Result<AccountId> account = programs_.add(program);
  if (!account) return refuse_sharing(program, account.error().message), 0;
  return *account;
}

// A start can slip past its hold. It then has the shared breakpoints but none of the hooks that let
// it survive a move of its code, so one process must first show that the program makes no such
// move.
bool Watcher::has_settled_code(Pid pid, const ProcessPlan& plan) const {
  const Target& target = parts_.tracker.targets().at(pid);
  return plan.has_libraries &&
         (!plan.may_remap_code || target.was_running ||
          parts_.host.now_ns() >= target.program_since_ns + kAgeOfSettledCodeNs);
}

void Watcher::review_plan(Pid pid, const ProcessPlan& plan) {
  if (plan.files.empty() || !plan.files.front().is_program) return;
  const MappedPlan& mapped = plan.files.front();
  AccountId account = programs_.account_of(parts_.watch_host.file_of(mapped));
  if (account != 0 &&
      (!mapped.suits_all || programs_.find(account)->plan.plan->file != mapped.plan->file)) {
    if (!mapped.suits_all) refuse_sharing(mapped, "a process has changed its code");
    unshare(std::exchange(account, 0));
  }
  if (account == 0 && has_settled_code(pid, plan)) account = try_sharing(pid, mapped);
  if (account == 0 && plan.may_remap_code && unshared_starts_.held_in_a_row >= kHoldsBeforeNote)
    note_frequent_holds(parts_.notes, mapped, kMayMoveCode);
  if (SharedPrograms::Program* program = programs_.find(account)) {
    if (parts_.tracker.targets().at(pid).shared_program != account) {
      parts_.tracker.set_shared_program(pid, account);
      parts_.watch_host.assign(pid, account);
    }
    program->may_remap_code |= plan.may_remap_code;
    if (program->may_remap_code || (plan.has_libraries && !settings_.plans_each))
      programs_.set_open(account, !program->may_remap_code);
  }
  review_fork_hook();
}

void Watcher::unshare(AccountId account) {
  programs_.remove(account);
  std::vector<Pid> its_own;
  for (const auto& [pid, target] : parts_.tracker.targets()) {
    if (target.shared_program == account) its_own.push_back(pid);
  }
  for (const Pid pid : its_own) {
    parts_.watch_host.assign(pid, 0);
    parts_.tracker.set_shared_program(pid, 0);
    if (parts_.tracker.targets().at(pid).is_light && !parts_.host.has_exited(pid))
      parts_.tracker.plan_light(pid, false);
  }
  std::erase_if(young_, [&](const auto& entry) {
    if (entry.second.program == account) parts_.watch_host.assign(entry.first, 0);
    return entry.second.program == account;
  });
  search_again(false);
}

void Watcher::unshare_all() {
  while (!programs_.all().empty()) unshare(programs_.all().begin()->first);
}

// A shared program's children need no hold, unless it may move its code: then they need the hooks.
void Watcher::review_fork_hook() {
  std::erase_if(unshareable_, [](const auto& file) { return file.expired(); });
  const bool may_remap = std::ranges::any_of(
      programs_.all(), [](const auto& entry) { return entry.second.may_remap_code; });
  const bool has_unshared = std::ranges::any_of(
      parts_.tracker.targets(), [](const auto& entry) { return entry.second.shared_program == 0; });
  const bool wanted = has_unshared || (may_remap && parts_.host.now_ns() >= forking_until_ns_);
  if (std::exchange(holds_forks_, wanted) != wanted)
    parts_.attachments.set_hook(plan::Hook::fork_or_exec, wanted);
}

void Watcher::review_programs() {
  const std::uint64_t now_ns = parts_.host.now_ns();
  std::size_t plans = 0;
  std::optional<std::pair<std::uint64_t, Pid>> oldest_light;
  for (const auto& [pid, target] : parts_.tracker.targets()) {
    SharedPrograms::Program* program = programs_.find(target.shared_program);
    if (program == nullptr) continue;
    program->used_ns = now_ns;
    plans += target.is_light ? 0 : 1;
    if (target.is_light && (!oldest_light || target.program_since_ns < oldest_light->first))
      oldest_light = {target.program_since_ns, pid};
  }
  const bool has_room = plans < kMostPlansOfSharers;
  if (oldest_light && now_ns >= oldest_light->first + kAgeForPlanNs) {
    if (has_room) {
      parts_.tracker.plan_light(oldest_light->second, true);
    } else {
      parts_.notes.add(fmt::format(
          "only {} of the processes get probes in their libraries: in the others, a call that an "
          "exception, a panic or longjmp leaves is counted, and not timed",
          kMostPlansOfSharers));
    }
  }
  for (const auto& [account, program] : programs_.all()) {
    if (has_room && now_ns > program.starts.last_ns + kRareStartNs)
      programs_.set_open(account, false);
  }
  for (const AccountId account : programs_.find_finished()) unshare(account);
  if (std::exchange(recent_forks_, 0) > kMostForksHeldInLook || !has_room)
    forking_until_ns_ = now_ns + kRareStartNs;
  review_fork_hook();
}

// Most have ended by now. One that cannot have an account of its own is tried again.
void Watcher::settle_young() {
  const std::uint64_t now_ns = parts_.host.now_ns();
  std::erase_if(young_, [&](const auto& entry) {
    const auto& [pid, young] = entry;
    SharedPrograms::Program& program = *programs_.find(young.program);
    program.used_ns = now_ns;
    if (parts_.attachments.has_begun() && now_ns < young.since_ns + kLookGapNs) return false;
    if (parts_.tracker.targets().contains(pid)) return true;
    const auto runs_it = [&, pid = pid] { return parts_.watch_host.runs(pid, program.file); };
    if (!runs_it()) return true;
    const Result<> added = parts_.tracker.add_light(pid, young.program);
    if (!added) return added.error().system_error == ESRCH;
    parts_.watch_host.assign(pid, young.program);
    if (!runs_it() && !parts_.host.has_exited(pid))
      parts_.tracker.drop(pid);  // it has just called exec
    return true;
  });
}

// --- Processes that are found by looking.

void Watcher::add_running(Pid pid) {
  if (parts_.attachments.has_begun()) return parts_.tracker.add_started(pid, false, 0);
  const Result<> added = parts_.tracker.add(pid, true);
  if (!added && added.error().system_error != ESRCH)
    parts_.notes.add(fmt::format("process {} is left out: {}", pid, added.error().message));
}

void Watcher::add_found(Pid pid, bool may_be_starting) {
  const process::Verdict verdict = parts_.watch_host.judge(pid);
  if (!verdict.is_chosen()) return;
  if (const AccountId account = programs_.account_of(verdict.file)) {
    young_.try_emplace(pid, Young{account, 0});
  } else if (may_be_starting) {
    maybe_starting_.insert(pid);
  } else if (settings_.shares_programs && !pioneers_.try_emplace(verdict.file, pid).second) {
    waiting_[pid] = verdict.file;
  } else {
    add_running(pid);
  }
}

void Watcher::add_those_not_held() {
  for (const Pid pid : std::exchange(maybe_starting_, {})) {
    if (parts_.tracker.targets().contains(pid)) continue;
    if (parts_.watch_host.judge(pid).kind == Kind::gone) parts_.tracker.note_missed_process();
    add_found(pid);
  }
}

void Watcher::admit_waiting() {
  const auto& targets = parts_.tracker.targets();
  for (const auto& [file, pioneer] : std::exchange(pioneers_, {})) {
    const auto found = targets.find(pioneer);
    if (found != targets.end() && !found->second.plan && found->second.is_planning()) {
      pioneers_[file] = pioneer;
      continue;
    }
    std::vector<Pid> pids;
    std::erase_if(waiting_, [&, file = file](const auto& entry) {
      if (entry.second == file && !targets.contains(entry.first)) pids.push_back(entry.first);
      return entry.second == file;
    });
    const bool was_refused = found != targets.end() && programs_.account_of(file) == 0;
    for (const Pid pid : pids) was_refused ? add_running(pid) : add_found(pid);
    // The pioneer was as late as they are, but it may have ended before that was said.
    if (!pids.empty() && found == targets.end()) parts_.tracker.note_missed_process();
  }
}

void Watcher::search() {
  const bool everywhere = std::exchange(searches_, false);
  const bool rejudges = std::exchange(rejudges_, false);
  if (!everywhere && !settings_.has_groups) return;
  const std::vector<Pid> candidates = parts_.watch_host.find_candidates(everywhere);
  const auto& targets = parts_.tracker.targets();
  std::set<Pid> passed_over;
  for (const Pid pid : candidates) {
    if (targets.contains(pid) || waiting_.contains(pid) || young_.contains(pid)) continue;
    // A target's child is on its way to the tracker.
    if (!settings_.shares_programs && parts_.host.has_child(pid)) continue;
    if (everywhere || !passed_over_.contains(pid))
      add_found(pid, settings_.holds_starts && parts_.attachments.has_begun());
    if (settings_.has_groups && !targets.contains(pid)) passed_over.insert(pid);
  }
  passed_over_ = std::move(passed_over);
  if (!settings_.drops_targets || !(rejudges || settings_.has_groups)) return;
  std::vector<Pid> unwanted;
  for (const auto& [pid, target] : targets) {
    if (!rejudges && std::ranges::binary_search(candidates, pid)) continue;
    const Kind kind = parts_.watch_host.judge(pid).kind;
    if (kind == Kind::stranger || kind == Kind::refused) unwanted.push_back(pid);
  }
  for (const Pid pid : unwanted) parts_.tracker.drop(pid);
}

void Watcher::search_again(bool rejudges) {
  searches_ = true;
  rejudges_ |= rejudges;
}

void Watcher::tend() {
  if (programs_.finish_removals()) parts_.watch_host.forget_old_builds();
  admit_waiting();
  const std::uint64_t now_ns = parts_.host.now_ns();
  if (!parts_.attachments.has_begun()) settle_young();
  // Taking a look a little early, when something else has woken the thread, saves a wake-up.
  if (now_ns + kLookGapNs / 10 < next_look_ns_) return;
  next_look_ns_ = now_ns + kLookGapNs;
  searches_ |= parts_.watch_host.notice_new_builds();
  if (settings_.search_gap_ns && now_ns >= next_search_ns_) {
    next_search_ns_ = now_ns + *settings_.search_gap_ns;
    searches_ = true;
  }
  add_those_not_held();
  search();
  if (!settings_.shares_programs) return;
  settle_young();
  review_programs();
}

std::uint64_t Watcher::due_ns() const {
  if (programs_.is_removing()) return parts_.host.now_ns() + kRemovalPollNs;
  return next_look_ns_ + (next_look_ns_ == 0 ? 0 : kLookGapNs / 10);
}

void Watcher::note_unprobed_at_end() {
  parts_.notes.add(
      "a process had no probes yet when the trace ended, so all counts are marked sampled");
  parts_.attachments.mark_all_sampled();
}

void Watcher::review_at_end() {
  if (searches_) search();
  const auto is_late = [](const auto& entry) {
    return !entry.second.plan && entry.second.misses_first_calls;
  };
  if (!waiting_.empty() || !maybe_starting_.empty() ||
      std::ranges::any_of(parts_.tracker.targets(), is_late))
    note_unprobed_at_end();
}

void Watcher::review_unhandled(const Hold& hold, std::uint64_t end_ns) {
  const bool has_run =
      hold.kind == Hold::Kind::started && hold.is_late && end_ns >= hold.since_ns + START_LIMIT_NS;
  if (!has_run || programs_.find(hold.arguments[START_PROGRAM]) != nullptr) return;
  const process::Verdict verdict = parts_.watch_host.judge(hold.thread.pid);
  if (verdict.is_chosen() || verdict.kind == Kind::gone) note_unprobed_at_end();
}

bool Watcher::finish() {
  programs_.abandon_all();
  programs_.finish_removals();
  return !programs_.is_removing();
}

}  // namespace utrace::live
