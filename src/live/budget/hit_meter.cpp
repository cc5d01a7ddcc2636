#include "live/budget/hit_meter.h"

#include <algorithm>

#include "base/atomically.h"

namespace utrace::live {
namespace {

constexpr std::size_t kSitesOfRun = 64;

}  // namespace

void HitMeter::Tally::add(SiteId site, std::uint64_t ns) {
  if (site >= cost_ns.size()) cost_ns.resize(site + 1);
  if (cost_ns[site] == 0) hit.push_back(site);
  cost_ns[site] += ns;
}

void HitMeter::Tally::clear() {
  for (const SiteId site : hit) cost_ns[site] = 0;
  hit.clear();
}

template <class Visit>
void HitMeter::for_each_function(const Visit& visit) const {
  for (const Module& module : attachments_.table().modules()) {
    for (const InstalledPlan& plan : module.plans) std::ranges::for_each(plan.functions, visit);
  }
}

HitMeter::Reading HitMeter::read(std::uint64_t program_starts) {
  const std::vector<ProbeSite>& sites = attachments_.table().sites();
  const std::vector<bool>& steady = attachments_.steady_sites();
  last_hits_.resize(sites.size());
  Reading reading;
  const auto charge = [&](SiteId site, std::uint64_t cost_ns) {
    const bool is_steady = site < steady.size() && steady[site];
    reading.all_ns += cost_ns;
    reading.steady_ns += is_steady ? cost_ns : 0;
    if (cost_ns > 0) (is_steady ? steady_ : burst_).add(site, cost_ns);
  };
  for (std::size_t first = kernel::kCalibrationSite + 1; first < sites.size();
       first += kSitesOfRun) {
    const std::size_t end = std::min(first + kSitesOfRun, sites.size());
    // Few of a large plan's sites are ever hit.
    if (std::equal(&shared_.hits[first], &shared_.hits[end], &last_hits_[first])) continue;
    for (SiteId site = first; site < end; ++site) {
      const std::uint32_t count =
          atomically(shared_.hits[site]).load(std::memory_order_relaxed) - last_hits_[site];
      last_hits_[site] += count;
      if (count > 0) charge(site, std::uint64_t{count} * sites[site].cost_ns);
    }
  }
  const std::uint64_t planting_ns = program_starts * attachments_.table().costs().planting_ns;
  for (const SiteId site :
       program_starts > 0 ? attachments_.file_wide_sites() : std::vector<SiteId>()) {
    charge(site, planting_ns);
    reading.planting_ns += planting_ns;
  }
  return reading;
}

template <class Wanted>
std::vector<FunctionLoad> HitMeter::split(const Tally& tally, const Wanted& wanted) const {
  std::vector<std::uint32_t> users(tally.cost_ns.size());
  for_each_function([&](const InstalledFunction& installed) {
    for (const SiteId site : installed.sites) {
      if (tally.of(site) > 0 && wanted(*installed.function)) ++users[site];
    }
  });
  std::map<FunctionId, FunctionLoad> by_function;
  for_each_function([&](const InstalledFunction& installed) {
    const TracedFunction& function = *installed.function;
    if (!wanted(function)) return;
    std::uint64_t cost_ns = 0;
    for (const SiteId site : installed.sites)
      cost_ns += tally.of(site) > 0 ? tally.of(site) / users[site] : 0;
    if (cost_ns == 0 && is_steady(function.state)) return;
    const FunctionLoad none{function.id, 0, function.named_exactly};
    by_function.try_emplace(function.id, none).first->second.cost_ns += cost_ns;
  });
  std::vector<FunctionLoad> loads;
  loads.reserve(by_function.size());
  for (const auto& [id, load] : by_function) loads.push_back(load);
  return loads;
}

std::vector<FunctionLoad> HitMeter::loads() const {
  return split(steady_, [](auto& function) { return is_steady(function.state); });
}

std::vector<FunctionLoad> HitMeter::burst_loads() const {
  return split(burst_, [](auto& function) { return function.state == FunctionState::in_burst; });
}

std::vector<FunctionId> HitMeter::users_of(SiteId site) const {
  std::vector<FunctionId> users;
  for_each_function([&](const InstalledFunction& installed) {
    if (is_steady(installed.function->state) && std::ranges::count(installed.sites, site) > 0)
      users.push_back(installed.function->id);
  });
  return users;
}

std::uint64_t HitMeter::hits(SiteId site) const {
  return steady_.of(site) / std::max(attachments_.table().sites()[site].cost_ns, 1U);
}

HitMeter::Followers HitMeter::costly_followers(unsigned times, std::uint64_t least_ns) const {
  Followers followers;
  std::set<SiteId> counted;
  for_each_function([&](const InstalledFunction& installed) {
    if (installed.in_tail_callees.empty() || !is_steady(installed.function->state)) return;
    const std::uint64_t calls = hits(installed.sites.front());
    bool is_costly = false;
    for (const SiteId site : installed.in_tail_callees) {
      if (hits(site) <= times * calls) continue;
      const std::uint64_t others_ns = steady_.of(site) / hits(site) * (hits(site) - calls);
      if (others_ns <= least_ns) continue;
      is_costly = true;
      if (counted.insert(site).second) followers.cost_ns += others_ns;
    }
    if (is_costly) followers.ids.push_back(installed.function->id);
  });
  return followers;
}

std::uint64_t HitMeter::stack_moves_ns() const {
  std::uint64_t cost_ns = 0;
  for (const SiteId site : steady_.hit) {
    const auto& planned = attachments_.table().sites()[site].planned;
    if (planned && planned->actions.size() == 1 &&
        std::holds_alternative<trace::StackMove::Kind>(planned->actions.front().what))
      cost_ns += steady_.of(site);
  }
  return cost_ns;
}

std::uint64_t HitMeter::hook_ns(plan::Hook hook) const {
  std::uint64_t cost_ns = 0;
  for (const SiteId site : steady_.hit) {
    const auto& planned = attachments_.table().sites()[site].planned;
    if (planned && planned->actions.front() == plan::Action{hook}) cost_ns += steady_.of(site);
  }
  return cost_ns;
}

}  // namespace utrace::live
