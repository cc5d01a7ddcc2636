#include "live/probes/linker.h"

#include <algorithm>

#include "kernel/link.h"

namespace utrace::live {
namespace {

// A site takes 3 to 10 us to go in or out. Small links are so quick to replace, but when utrace is
// killed along with its guard, the kernel closes them one by one, in about 45 ms each.
constexpr std::size_t kLeastSmallLink = 32;
constexpr std::size_t kSmallLinksOfLargeSet = 256;
// A hot site stays until its whole link has gone in and come out.
constexpr std::size_t kLargestQuickLink = 128;
constexpr std::size_t kMostSmallLinks = 1024;
constexpr std::size_t kLeastLargeLink = 4096;
constexpr std::size_t kLargeLinksOfLargeSet = 12;
// Less than the budget gives to a link of busy functions, which are to stay apart.
constexpr std::size_t kSitesOfTinyLink = 8;
constexpr std::size_t kSmallLinksBeforeMerging = 16;

const plan::Hook* hook_of(const plan::PlannedSite& site) {
  return std::get_if<plan::Hook>(&site.actions.front().what);
}

// A link has one file and one kind of site. Hooks go in first, as one guards against a copy of the
// code, and uretprobes next. Each kind of hook has its own link, so that none is ever attached
// twice and holds its thread twice.
auto link_group(const ProbeSite& site) {
  const plan::Hook* hook = hook_of(*site.planned);
  return std::tuple(-static_cast<int>(site.planned->kind), hook ? static_cast<int>(*hook) : 0,
                    site.module);
}

bool has_entry(const ProbeSite& site) {
  return std::ranges::any_of(site.planned->actions, [](const plan::Action& action) {
    const auto* enter = std::get_if<plan::EnterAction>(&action.what);
    return enter != nullptr && enter->function != trace::kNoFunction;
  });
}

}  // namespace

std::size_t Linker::link_size() const {
  const std::size_t sites = table_.ids_in_use();
  switch (sizing_) {
    case Sizing::single: return 1;
    case Sizing::small:
      return std::max(
          std::clamp(sites / kSmallLinksOfLargeSet + 1, kLeastSmallLink, kLargestQuickLink),
          sites / kMostSmallLinks + 1);
    default: return std::max(kLeastLargeLink, sites / kLargeLinksOfLargeSet + 1);
  }
}

Result<> Linker::attach_batch(LinkOwner owner, std::span<const SiteId> sites, Links& links) {
  const ProbeSite& first = table_.sites()[sites.front()];
  const std::uint64_t number = ++serial_ << 1 | (owner.pid == 0 ? LINK_IS_FILE_WIDE : 0);
  std::vector<std::uint64_t> offsets;
  std::vector<std::uint64_t> cookies;
  std::vector<std::uint64_t> semaphores;
  for (const SiteId id : sites) {
    offsets.push_back(table_.sites()[id].planned->offset);
    semaphores.push_back(table_.sites()[id].planned->semaphore);
    cookies.push_back(number << COOKIE_LINK_SHIFT |
                      std::uint64_t{owner.account} << COOKIE_ACCOUNT_SHIFT | id);
  }
  auto link = kernel_.link(
      {*first.module->file.lock(), owner.pid, first.planned->kind, offsets, cookies, semaphores});
  if (link) {
    links.push_back({std::move(*link), {sites.begin(), sites.end()}});
    switched_ += sites.size();
    return {};
  }
  if (!kernel::is_refusal(link.error())) return Failure(link.error());
  // The kernel does not say which site it refused.
  if (sites.size() == 1) {
    refused_.push_back(sites.front());
    return {};
  }
  UTRACE_TRY(attach_batch(owner, sites.first(sites.size() / 2), links));
  return attach_batch(owner, sites.subspan(sites.size() / 2), links);
}

Result<> Linker::attach(LinkOwner owner, std::vector<SiteId> sites, std::size_t link_size,
                        Links& links) {
  const auto group = [&](SiteId id) { return link_group(table_.sites()[id]); };
  std::ranges::stable_sort(sites, {}, group);
  for (std::size_t start = 0, end = 0; start < sites.size(); start = end) {
    if (progress_ && !progress_("attaching", start, sites.size())) return fail("interrupted");
    while (end < sites.size() && end - start < link_size &&
           group(sites[end]) == group(sites[start]))
      ++end;
    // The sites go in one by one, and a call that is seen to begin should be seen to end.
    const std::span batch = std::span(sites).subspan(start, end - start);
    std::stable_partition(batch.begin(), batch.end(),
                          [&](SiteId id) { return !has_entry(table_.sites()[id]); });
    UTRACE_TRY(attach_batch(owner, batch, links));
  }
  return {};
}

void Linker::close(Links& links, std::size_t count) {
  for (; count > 0 && !links.empty(); --count, links.pop_back())
    switched_ += links.back().sites.size();
}

Result<> Linker::update(LinkOwner owner, const WantedSites& wanted, const Change& change,
                        Links& links, Links& stale) {
  const std::size_t most = std::count(wanted.allowed.begin(), wanted.allowed.end(), true);
  if (sizing_ == Sizing::single && most > kMaxPerfSites) {
    return fail(
        "{} probes are more than the limit of {} on a kernel without uprobe_multi links: "
        "narrow -F, or use Linux 6.10 or later",
        most, kMaxPerfSites);
  }
  const std::size_t size = link_size();
  const auto is_small = [&](const Link& link) {
    return link.sites.size() < kSitesOfTinyLink &&
           !hook_of(*table_.sites()[link.sites.front()].planned);
  };
  const bool merges = change.merges && static_cast<std::size_t>(std::ranges::count_if(
                                           links, is_small)) > kSmallLinksBeforeMerging;
  std::vector<bool> missing(wanted.allowed.size());
  for (const SiteId id : wanted.needed) missing[id] = true;
  Links replaced;
  std::size_t merged = 0;
  for (Link& link : std::exchange(links, {})) {
    const bool is_merged = merges && is_small(link) && merged + link.sites.size() <= size;
    merged += is_merged ? link.sites.size() : 0;
    const bool stays = !is_merged && std::ranges::all_of(
                                         link.sites, [&](SiteId id) { return wanted.allowed[id]; });
    for (const SiteId id : link.sites) missing[id] = missing[id] && !stays;
    switched_ += stays ? 0 : link.sites.size();
    (stays ? links : replaced).push_back(std::move(link));
  }
  const auto take_missing = [&](std::span<const SiteId> sites) {
    std::vector<SiteId> taken;
    for (const SiteId id : sites) {
      if (missing[id]) taken.push_back(id);
      missing[id] = false;
    }
    return taken;
  };

  Result<> outcome;
  if (change.closes_early) {
    std::unordered_map<SiteId, std::size_t> ranks;
    for (const SiteId id : change.urgent) ranks.emplace(id, ranks.size());
    std::multimap<std::size_t, Link> by_urgency;
    for (Link& link : std::exchange(replaced, {})) {
      std::size_t rank = ranks.size();
      for (const SiteId id : link.sites) {
        if (const auto found = ranks.find(id); found != ranks.end())
          rank = std::min(rank, found->second);
      }
      by_urgency.emplace(rank, std::move(link));
    }
    for (auto& [rank, link] : by_urgency) {
      if (outcome) outcome = attach(owner, take_missing(link.sites), size, links);
      // After a failure, the decoder must first hear that these sites are going.
      outcome ? link.held.reset() : void(replaced.push_back(std::move(link)));
    }
  }
  std::ranges::move(replaced, std::back_inserter(stale));
  return outcome ? attach(owner, take_missing(wanted.needed), size, links) : outcome;
}

}  // namespace utrace::live
