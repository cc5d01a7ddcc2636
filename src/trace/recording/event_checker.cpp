#include "trace/recording/event_checker.h"

#include <algorithm>

namespace utrace::trace {
namespace {

constexpr std::uint64_t kMaxRecordedTimeNs = std::uint64_t{1} << 60;  // 36 years
constexpr std::size_t kMaxRecordedThreads = 1 << 22;                  // the most that Linux allows
constexpr std::size_t kMaxDefinitionBytes = 1 << 30;

template <class T, class... Kinds>
constexpr bool kIsOneOf = (std::is_same_v<T, Kinds> || ...);

}  // namespace

const char* EventChecker::fault_in(Event& event, std::size_t memory) {
  if (std::holds_alternative<Header>(event) == has_header_) return "a header is out of place";
  has_header_ = true;
  return std::visit(
      [&]<class Kind>(Kind& record) {
        if constexpr (kIsOneOf<Kind, ModuleInfo, FunctionInfo, InlinedCopy, CallSiteInfo,
                               Skipped>) {
          definition_bytes_ += sizeof record + memory;
          if (definition_bytes_ > kMaxDefinitionBytes) return "its tables pass the limit of 1 GiB";
        }
        return fault_in_record(record);
      },
      event);
}

template <class Kind>
const char* EventChecker::fault_in_record(Kind& record) {
  if constexpr (std::is_same_v<Kind, ModuleInfo>) {
    if (record.id != modules_++) return "a module is out of order";
  }
  if constexpr (std::is_same_v<Kind, FunctionInfo>) {
    if (record.id != functions_++) return "a function is out of order";
    if (record.module >= modules_) return "a function is in an unknown module";
    std::sort(record.tail_callees.begin(), record.tail_callees.end());
  }
  if constexpr (std::is_same_v<Kind, InlinedCopy>) {
    if (record.id != ++copies_ || record.parent >= record.id) return "a copy is out of order";
  }
  if constexpr (kIsOneOf<Kind, Entry, Exit>) {
    if (record.frame.copy > copies_) return "an event names an unknown copy";
  }
  if constexpr (requires { FunctionId{record.function}; }) {
    if (record.function >= functions_) return "an event names an unknown function";
  }
  if constexpr (requires { FunctionId{record.functions[0]}; }) {
    for (const FunctionId function : record.functions) {
      if (function >= functions_) return "an event names an unknown function";
    }
  }
  if constexpr (requires { record.time_ns; }) {
    if (record.time_ns > kMaxRecordedTimeNs) return "a time is out of range";
  }
  if constexpr (kIsOneOf<Kind, Entry, Exit, StackMove, Lifecycle>) {
    if (!keep_in_order(record.thread.tid, record.time_ns)) return "it has too many threads";
  }
  if constexpr (std::is_same_v<Kind, TrackedValue>) return "it holds a derived event";
  if constexpr (std::is_same_v<Kind, Lifecycle>) {
    if (record.kind == Lifecycle::Kind::thread_exit ||
        record.kind == Lifecycle::Kind::process_exit) {
      last_time_of_thread_.erase(record.thread.tid);
      recent_threads_[record.thread.tid % recent_threads_.size()] = nullptr;
    }
  }
  return nullptr;
}

bool EventChecker::keep_in_order(std::uint32_t tid, std::uint64_t& time_ns) {
  ThreadTime*& recent = recent_threads_[tid % recent_threads_.size()];
  if (recent == nullptr || recent->first != tid) {
    recent = &*last_time_of_thread_.try_emplace(tid).first;
  }
  std::uint64_t& last_ns = recent->second;
  last_ns = time_ns = std::max(time_ns, last_ns);
  return last_time_of_thread_.size() <= kMaxRecordedThreads;
}

}  // namespace utrace::trace
