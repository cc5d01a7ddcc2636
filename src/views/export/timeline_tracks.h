#pragma once

#include <deque>
#include <map>
#include <set>
#include <unordered_map>

#include "views/export/timeline.h"

namespace utrace::views {

// Gives each stack of open calls a track to itself, and describes tracks when they are first
// needed. That is the thread's track, unless another of the thread's stacks has it at that time.
class TimelineTracks {
 public:
  struct Lane {
    Track track;
    std::uint64_t last_ns = 0;
    std::vector<std::uint64_t> open_starts_ns;
  };

  TimelineTracks(const trace::Catalog& catalog, TimelineFormat& format)
      : catalog_(catalog), format_(format) {}

  // The same lane for all calls of a stack, until it is released.
  Lane& lane_of(const analysis::Call& call);
  void release(const analysis::Call& call);

  const Track& thread_track(trace::ThreadId thread);
  Track add_track(Track::Kind kind, std::uint64_t parent, trace::ThreadId thread, std::string name);
  void rename(const trace::ThreadName& named);
  void forget(trace::ThreadId thread);

 private:
  // A thread, a goroutine, or all the tasks of a process.
  struct Owner {
    std::deque<Lane> lanes;
    std::set<std::size_t> free;

    bool idle() const { return free.size() == lanes.size(); }
  };
  using Owners = std::map<std::pair<std::uint32_t, std::uint64_t>, Owner>;  // by pid and own id
  struct Lease {
    Owner* owner;
    std::size_t lane;
  };

  static constexpr std::size_t kLeastGoroutinesKept = 8192;

  void forget_idle_goroutines();
  std::uint64_t process_track(std::uint32_t pid);
  Owner& owner_of(trace::ThreadId thread, std::uint64_t goroutine);
  Owner& tasks_of(std::uint32_t pid);
  std::size_t take_lane(Owner& owner, const analysis::Call& call);

  const trace::Catalog& catalog_;
  TimelineFormat& format_;
  std::uint64_t last_id_ = 0;
  std::unordered_map<std::uint32_t, Track> processes_;
  Owners threads_;
  Owners goroutines_;
  std::map<std::uint32_t, Owner> tasks_;
  std::size_t most_goroutines_ = kLeastGoroutinesKept;
  std::unordered_map<std::uint64_t, Lease> leases_;  // by stack
};

}  // namespace utrace::views
