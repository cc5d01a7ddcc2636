#pragma once

#include <array>
#include <unordered_map>

#include "trace/event.h"

namespace utrace::trace {

// Holds a recording's events to what later layers rely on in any source: a header first, ids that
// were defined, and time that does not go back within a thread.
//
// It knows a new kind of event by its members' names: `time_ns`, `function` and `functions`.
class EventChecker {
 public:
  // What is wrong with `event`, which takes `memory` bytes, or null. A time that goes back is
  // raised instead, as that is no reason to lose the rest of a recording.
  const char* fault_in(Event& event, std::size_t memory);
  bool has_header() const { return has_header_; }

 private:
  using ThreadTime = std::pair<const std::uint32_t, std::uint64_t>;

  template <class Kind>
  const char* fault_in_record(Kind& record);
  bool keep_in_order(std::uint32_t tid, std::uint64_t& time_ns);

  bool has_header_ = false;
  std::size_t modules_ = 0;
  std::size_t functions_ = 0;
  std::size_t copies_ = 0;
  std::size_t definition_bytes_ = 0;
  std::unordered_map<std::uint32_t, std::uint64_t> last_time_of_thread_;
  std::array<ThreadTime*, 64> recent_threads_ = {};  // spares most look-ups
};

}  // namespace utrace::trace
