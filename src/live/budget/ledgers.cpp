#include "live/budget/ledgers.h"

#include <algorithm>

#include "base/atomically.h"
#include "base/units.h"

namespace utrace::live {
namespace {

// Among more, one whose probes have cost nothing has its clock read only once a second.
constexpr std::size_t kMostProcessesReadEachTime = 64;

}  // namespace

account Ledgers::read_account(AccountId id) const {
  account& counts = shared_.accounts[id];
  return {atomically(counts.spent_ns), 0, atomically(counts.children_cpu_ns),
          atomically(counts.inheritors_cpu_ns)};
}

void Ledgers::book_one(Pid pid, AccountId id, const Costs& costs, Period& all) {
  const auto [entry, is_new] = processes_.try_emplace({pid, id}, limit_);
  Ledger& ledger = entry->second;
  const account counts = read_account(id);
  const std::size_t process_count = std::max<std::size_t>(tracker_.targets().size(), 1);
  const bool is_quiet = counts.spent_ns == ledger.counted.spent_ns &&
                        counts.children_cpu_ns == ledger.counted.children_cpu_ns;
  if (!is_new && is_quiet && process_count > kMostProcessesReadEachTime &&
      booked_ns_ < ledger.booked_ns + kSecond)
    return;
  const std::uint64_t own_cpu_ns = pid == 0 ? 0 : std::max(host_.cpu_time_ns(pid), ledger.cpu_ns);
  const account before = std::exchange(ledger.counted, counts);
  std::uint64_t cpu_ns = own_cpu_ns - std::exchange(ledger.cpu_ns, own_cpu_ns);
  const std::uint64_t wall_ns = booked_ns_ - std::exchange(ledger.booked_ns, booked_ns_);
  if (is_new) return;
  if (const std::uint64_t quiet_ns = wall_ns - all.wall_ns; quiet_ns > 0) {
    const auto quiet_cpu_ns = static_cast<std::uint64_t>(cpu_ns * (1.0 * quiet_ns / wall_ns));
    ledger.allowance.spend(quiet_ns, quiet_cpu_ns, 0);
    all.earlier_cpu_ns += quiet_cpu_ns;
    cpu_ns -= quiet_cpu_ns;
  }
  cpu_ns += counts.children_cpu_ns - before.children_cpu_ns;
  // The kernel's accounts do not tell bursts from the rest.
  const std::uint64_t trapped_ns = costs.hits.all_ns - costs.hits.planting_ns;
  const double steady_share =
      trapped_ns == 0 ? 0 : std::min(1.0, static_cast<double>(costs.hits.steady_ns) / trapped_ns);
  const std::uint64_t spent_ns = counts.spent_ns - before.spent_ns;
  // Writing a breakpoint, or the byte under it, interrupts each CPU that runs the process. On a
  // full machine utrace has taken one of them to do that, which counts as its own work.
  const double cpus = ledger.allowance.busy_share() * ledger.allowance.parallelism() *
                      (1 - own_work_.taken_share() / host_.cpu_count());
  const auto switching_ns = static_cast<std::uint64_t>(
      (costs.switching_ns * cpus + costs.switch_waits_ns) / process_count);
  ledger.window.time_ns += ledger.allowance.spend(all.wall_ns, cpu_ns, spent_ns + switching_ns);
  ledger.window.steady_ns += spent_ns * steady_share;
  all.cpu_ns += cpu_ns;
  all.switching_ns += switching_ns;
  if (costs.children_are_unseen)
    all.unseen_children_ns += counts.inheritors_cpu_ns - before.inheritors_cpu_ns;
}

Ledgers::Period Ledgers::book(const Costs& costs) {
  const std::uint64_t now_ns = host_.now_ns();
  Period all{now_ns - std::exchange(booked_ns_, now_ns)};
  const auto& targets = tracker_.targets();
  std::erase_if(processes_, [&](const auto& entry) {
    const auto [pid, account] = entry.first;
    if (pid == 0) return !tracker_.shared_accounts().contains(account);
    const auto found = targets.find(pid);
    return found == targets.end() || found->second.account != account;
  });
  for (const auto& [pid, target] : targets) book_one(pid, target.account, costs, all);
  for (const AccountId account : tracker_.shared_accounts()) book_one(0, account, costs, all);
  all.held_ns = tracker_.held_ns() - std::exchange(held_ns_, tracker_.held_ns());
  all.cost_ns = costs.hits.all_ns + costs.kernel_events_ns + all.switching_ns + all.held_ns;
  const bool is_quiet = all.cost_ns == 0 && costs.births_ns == 0 && !costs.has_sites_to_switch;
  const OwnWork::Cost own =
      own_work_.book({all.wall_ns, busy_share() * parallelism(), is_quiet, costs.births_ns});
  all.own_work_ns = own.lost_ns;
  all.time_ns = all_.allowance.spend(all.wall_ns, all.cpu_ns, all.cost_ns + own.charged_ns);
  all_.window.time_ns += all.time_ns;
  all_.window.cpu_ns += all.cpu_ns;
  all_.window.steady_ns += costs.hits.steady_ns + costs.kernel_events_ns;
  return all;
}

double Ledgers::fullness() const {
  double least = all_.allowance.fullness();
  for (const auto& [name, ledger] : processes_)
    least = std::min(least, ledger.allowance.fullness());
  return least;
}

void Ledgers::restart_window() {
  all_.window = {};
  for (auto& [name, ledger] : processes_) ledger.window = {};
}

std::uint64_t Ledgers::excess_of(const Ledger& ledger, double part, bool only_spent) const {
  // The brake is pulled a little before the credit is quite gone.
  constexpr double kSpent = 0.1;
  const double allowed_ns = ledger.window.time_ns * limit_;
  if (ledger.window.steady_ns <= allowed_ns * part ||
      (only_spent && ledger.allowance.fullness() > kSpent))
    return 0;
  return ledger.window.steady_ns - allowed_ns * std::min(part, kPartAfterPausing);
}

std::uint64_t Ledgers::excess_ns(double part, bool only_spent) const {
  std::uint64_t of_each_ns = 0;
  for (const auto& [name, ledger] : processes_) of_each_ns += excess_of(ledger, part, only_spent);
  return std::max(of_each_ns, excess_of(all_, part, only_spent));
}

void Ledgers::set_brakes(std::optional<std::uint64_t> most_ns) {
  for (const auto& [name, ledger] : processes_) {
    const std::uint64_t left_ns = std::min(ledger.allowance.left_ns(), all_.allowance.left_ns());
    const std::uint64_t more_ns = std::max(left_ns, evidence_ns(limit_));
    atomically(shared_.accounts[name.second].brake_at_ns) =
        ledger.counted.spent_ns + std::min(more_ns, most_ns.value_or(more_ns));
  }
}

}  // namespace utrace::live
