#pragma once

#include <vector>

#include "live/budget/choice.h"
#include "live/probes/attachments.h"

namespace utrace::live {

// Turns the kernel's count of each site's hits into costs, and says whose those are.
class HitMeter {
 public:
  HitMeter(const Attachments& attachments, shared_state& shared)
      : attachments_(attachments), shared_(shared) {}

  // The cost of the hits since the last call, and of starting a file-wide program so many times.
  // The steady part is also added to the tally, and the rest to the burst's.
  struct Reading {
    std::uint64_t all_ns = 0;
    std::uint64_t steady_ns = 0;
    std::uint64_t planting_ns = 0;  // a part of both
  };
  Reading read(std::uint64_t program_starts);
  void clear_tally() { steady_.clear(); }
  void clear_burst() { burst_.clear(); }

  // By the tally, of the functions that are on or waiting. A site that several functions share is
  // split among them.
  std::vector<FunctionLoad> loads() const;
  // Of a site that is attached for a burst or a trial.
  std::uint64_t burst_cost_ns(SiteId site) const { return burst_.of(site); }
  // Of each function in the burst, also where it cost nothing.
  std::vector<FunctionLoad> burst_loads() const;
  bool was_ever_hit(SiteId site) const { return site < last_hits_.size() && last_hits_[site] != 0; }
  // The functions that have this site.
  std::vector<FunctionId> users_of(SiteId site) const;

  // The functions whose tail callees cost more than `least_ns` for calls that were not theirs, and
  // ran over `times` as often as they did.
  struct Followers {
    std::vector<FunctionId> ids;
    std::uint64_t cost_ns = 0;
  };
  Followers costly_followers(unsigned times, std::uint64_t least_ns) const;
  std::uint64_t stack_moves_ns() const;
  std::uint64_t hook_ns(plan::Hook hook) const;

 private:
  struct Tally {
    std::vector<std::uint64_t> cost_ns;  // by site
    std::vector<SiteId> hit;

    void add(SiteId site, std::uint64_t ns);
    void clear();
    std::uint64_t of(SiteId site) const { return site < cost_ns.size() ? cost_ns[site] : 0; }
  };

  template <class Visit>
  void for_each_function(const Visit& visit) const;
  template <class Wanted>
  std::vector<FunctionLoad> split(const Tally& tally, const Wanted& wanted) const;
  std::uint64_t hits(SiteId site) const;

  const Attachments& attachments_;
  shared_state& shared_;
  std::vector<std::uint32_t> last_hits_;  // the kernel's own counts, which wrap
  Tally steady_;
  Tally burst_;
};

}  // namespace utrace::live
