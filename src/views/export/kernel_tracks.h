#pragma once

#include <map>
#include <optional>

#include "views/export/timeline_tracks.h"

namespace utrace::views {

// The tracks beside the calls: each thread's waits and counters, and each process's tracked values.
class KernelTracks {
 public:
  KernelTracks(const trace::Catalog& catalog, TimelineTracks& tracks, TimelineFormat& format)
      : catalog_(catalog), tracks_(tracks), format_(format) {}

  void on_event(const trace::Event& event);
  void finish();

 private:
  struct Counter {
    Track track;
    std::uint64_t total = 0;
  };
  struct Thread {
    std::optional<Track> waits;
    std::optional<trace::ThreadState> wait;  // the one that it is in
    std::vector<Counter> counters;
    std::vector<std::uint64_t> last_reading;
  };

  void show(const trace::ThreadState& state);
  void show(const trace::CounterReading& reading);
  void show(const trace::TrackedValue& value);
  void end_wait(Thread& thread, std::uint64_t time_ns);
  void forget_all();

  const trace::Catalog& catalog_;
  TimelineTracks& tracks_;
  TimelineFormat& format_;
  std::map<std::uint32_t, Thread> threads_;
  std::map<std::pair<std::uint32_t, std::string>, Track> values_;
};

}  // namespace utrace::views
