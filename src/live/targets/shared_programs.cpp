#include "live/targets/shared_programs.h"

#include "base/units.h"

namespace utrace::live {
namespace {

constexpr std::uint64_t kIdleDeletedNs = 500 * kMillisecond;
// A file in a container, or one that only a name has matched, may well be started again.
constexpr std::uint64_t kIdleOtherNs = 60 * kSecond;
constexpr std::size_t kMostProgramsKeptIdle = 4;

}  // namespace

void Starts::add_held(std::uint64_t now_ns) {
  held_in_a_row = now_ns < last_ns + kSecond ? held_in_a_row + 1 : 0;
  last_ns = now_ns;
}

SharedPrograms::Program* SharedPrograms::find(AccountId account) {
  const auto found = programs_.find(account);
  return found == programs_.end() ? nullptr : &found->second;
}

AccountId SharedPrograms::account_of(process::FileKey file) const {
  for (const auto& [account, program] : programs_) {
    if (program.file == file) return account;
  }
  return 0;
}

Result<AccountId> SharedPrograms::add(const MappedPlan& plan) {
  std::unique_ptr<Lease> lease = UTRACE_TRY(watch_host_.lease(plan));
  const AccountId account = UTRACE_TRY(tracker_.open_shared_account());
  programs_[account] = {.file = watch_host_.file_of(plan),
                        .plan = plan,
                        .lease = std::move(lease),
                        .starts = {host_.now_ns()},
                        .used_ns = host_.now_ns()};
  if (Result<> published = watch_host_.publish(plan, {account, 0}); !published) {
    programs_.erase(account);
    tracker_.close_shared_account(account);
    return Failure(published.error());
  }
  if (Result<> shared = attachments_.share(account, plan.plan); !shared) {
    remove(account);
    return Failure(shared.error());
  }
  return account;
}

void SharedPrograms::set_open(AccountId account, bool is_open) {
  Program& program = programs_.at(account);
  if (program.is_open != is_open && watch_host_.publish(program.plan, {account, is_open}))
    program.is_open = is_open;
}

void SharedPrograms::remove(AccountId account) {
  Program program = std::move(programs_.extract(account).mapped());
  watch_host_.withdraw(program.plan);
  attachments_.unshare(account);
  removed_.push_back({kernel_.close_ticket(), account, std::move(program.lease)});
}

std::vector<AccountId> SharedPrograms::find_finished() const {
  std::vector<AccountId> finished;
  for (const auto& [account, program] : programs_) {
    const std::uint64_t idle_ns = host_.now_ns() - program.used_ns;
    const auto is_unwanted = [&, &plan = program.plan] {
      const WatchHost::Standing standing = watch_host_.standing_of(plan);
      return standing == WatchHost::Standing::deleted ||
             (standing == WatchHost::Standing::other &&
              (idle_ns > kIdleOtherNs ||
               programs_.size() - finished.size() > kMostProgramsKeptIdle));
    };
    if (program.lease->has_waiting_writer() || (idle_ns > kIdleDeletedNs && is_unwanted()))
      finished.push_back(account);
  }
  return finished;
}

bool SharedPrograms::finish_removals() {
  return removed_.remove_if([&](const Removed& removed) {
    if (!kernel_.has_closed(removed.ticket)) return false;
    tracker_.close_shared_account(removed.account);
    return true;
  }) > 0;
}

void SharedPrograms::abandon_all() {
  for (auto& [account, program] : std::exchange(programs_, {})) {
    watch_host_.withdraw(program.plan);
    removed_.push_back({kernel_.close_ticket(), account, std::move(program.lease)});
  }
}

}  // namespace utrace::live
