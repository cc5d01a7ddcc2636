#include "live/targets/hold_keeper.h"

#include <poll.h>
#include <pthread.h>

#include <algorithm>
#include <sstream>

#include "base/file.h"
#include "base/units.h"
#include "hold_states.h"
#include "process/own_threads.h"

namespace utrace::live {
namespace {

using EscortState = process::Escort::State;

// No descriptor tells of a ptrace stop, so a thread on its way to one is polled.
constexpr std::uint64_t kEagerPollNs = 20 * kMicrosecond;
constexpr std::uint64_t kEagerForNs = 10 * kMillisecond;
constexpr std::uint64_t kPatientPollNs = kMillisecond;
constexpr std::uint64_t kIdlePollNs = 100 * kMillisecond;
// When this thread ends, the kernel lets go of one that is stuck in a system call.
constexpr std::uint64_t kLongestEndingNs = 200 * kMillisecond;

constexpr std::uint64_t kLatestSeizeNs = 2 * START_LIMIT_NS;

// Its first instruction faults a page of a file in. So does a probe, which makes this say false.
bool is_yet_to_run(Pid pid) {
  std::istringstream pages(read_file(fmt::format("/proc/{}/statm", pid)).value_or(""));
  std::uint64_t mapped = 0;
  std::uint64_t resident = 0;
  std::uint64_t of_files = 0;
  return pages >> mapped >> resident >> of_files && mapped > 0 && of_files == 0;
}

Hold::Kind kind_of_hook(std::uint32_t hook) {
  switch (hook) {
    case HOOK_LOADER: return Hold::Kind::loader;
    case HOOK_REMAP: return Hold::Kind::remap;
    case HOOK_PROTECT: return Hold::Kind::protect;
    case HOOK_START: return Hold::Kind::started;
    default: return Hold::Kind::forked;
  }
}

}  // namespace

Result<std::unique_ptr<HoldKeeper>> HoldKeeper::start(kernel::BpfPrograms& programs,
                                                      std::optional<std::uint64_t> limit_ns) {
  kernel::Ring ring = UTRACE_TRY(kernel::Ring::open(programs.holds_ring()));
  Fd events = UTRACE_TRY(new_signal());
  Fd wake = UTRACE_TRY(new_signal());
  std::unique_ptr<HoldKeeper> keeper(
      new HoldKeeper(programs, std::move(ring), std::move(events), std::move(wake)));
  keeper->limit_ns_ = limit_ns;
  keeper->thread_ = UTRACE_TRY(process::start_thread([self = keeper.get()] { self->work(); }));
  if (!programs.features().uprobes_can_sleep) keeper->run_ahead_of_others();
  atomically(programs.shared().holding) = 1;
  return keeper;
}

void HoldKeeper::stop() {
  atomically(shared_.holding) = 0;
  {
    const std::lock_guard lock(mutex_);
    ending_ns_ = clock_.now_ns();
  }
  eventfd_write(wake_.get(), 1);
  if (thread_.joinable()) thread_.join();
  for (std::uint8_t& held : shared_.held) atomically(held) = 0;
}

void HoldKeeper::run_ahead_of_others() {
  const sched_param above_other_own_threads{2};
  pthread_setschedparam(thread_.native_handle(), SCHED_FIFO, &above_other_own_threads);
}

bool HoldKeeper::is_escorted(trace::ThreadId thread, Pid child) const {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(held_, [&](const Held& held) {
    if (!held.escort || held.released || held.hold.thread.pid != thread.pid) return false;
    if (held.hold.kind == Hold::Kind::executed) return child == 0;
    if (held.hold.kind != Hold::Kind::forked) return false;
    return held.escort->child() != 0 ? held.escort->child() == child
                                     : child == 0 || held.hold.thread == thread;
  });
}

bool HoldKeeper::release(HoldId id) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(held_, id, [](const Held& held) { return held.hold.id; });
  if (found == held_.end() || std::exchange(found->released, true)) return false;
  eventfd_write(wake_.get(), 1);
  return true;
}

void HoldKeeper::stop_spinning(trace::ThreadId thread) {
  atomically(shared_.held[thread.tid % THREAD_CELLS]) = 0;
}

void HoldKeeper::leave_spinning(trace::ThreadId thread) {
  std::uint8_t still_held = HELD_AT_HOOK;
  atomically(shared_.held[thread.tid % THREAD_CELLS])
      .compare_exchange_strong(still_held, HELD_WITHOUT_ESCORT);
}

// Where this thread has had to wait for the very CPU that the process was waiting on, that process
// has given up but is yet to run, however long the CPU was taken from both.
void HoldKeeper::receive_start(Held held) {
  const trace::ThreadId thread = held.hold.thread;
  const auto is_preempted = [&] {
    if (clock_.now_ns() > held.hold.since_ns + kLatestSeizeNs && !is_yet_to_run(thread.pid))
      return false;
    const auto status = process::read_status(thread.pid);
    return status && status->state == 'R';
  };
  if (!ending_ns_ && (atomically(shared_.held[thread.tid % THREAD_CELLS]) != 0 || is_preempted()))
    held.escort = process::Escort::begin(thread, process::Escort::Goal::stop);
  stop_spinning(thread);
  held.hold.is_late = !held.escort;
  held.escort ? held_.push_back(held) : events_.post(held.hold);
}

void HoldKeeper::receive(const hold_record& record) {
  const record_header& header = record.header;
  Held held{{++last_id_, kind_of_hook(header.detail), {header.pid, header.tid}, 0, header.time_ns}};
  std::ranges::copy(record.arguments, held.hold.arguments.begin());
  if (held.hold.kind == Hold::Kind::started) return receive_start(held);
  const bool forks = held.hold.kind == Hold::Kind::forked;
  const bool spins = atomically(shared_.held[header.tid % THREAD_CELLS]) != 0;
  const auto waits = [&] { return spins || spinners_.has_stood_still(header.tid); };
  // Else it has given up waiting, and ptrace would interrupt whatever it does now.
  if (waits() && !ending_ns_) {
    held.escort =
        process::Escort::begin(held.hold.thread, forks ? process::Escort::Goal::fork_or_exec
                                                       : process::Escort::Goal::stop);
    // Another CPU may have taken it meanwhile.
    held.released = !waits();
  }
  held.escort || forks ? stop_spinning(held.hold.thread) : leave_spinning(held.hold.thread);
  if (held.escort || !forks) held_.push_back(held);
}

// False once the thread has gone on.
bool HoldKeeper::advance(Held& held) {
  const bool is_overdue = limit_ns_ && clock_.now_ns() > held.hold.since_ns + *limit_ns_;
  held.released |= is_overdue || ending_ns_.has_value();
  if (!held.escort) {
    if (!std::exchange(held.posted, true)) events_.post(held.hold);
    if (held.released) stop_spinning(held.hold.thread);
    return atomically(shared_.held[held.hold.thread.tid % THREAD_CELLS]) != 0;
  }
  const EscortState state = held.escort->advance();
  const bool starts = held.hold.kind == Hold::Kind::started;
  if (state != EscortState::moving && (state != EscortState::over || starts) &&
      !std::exchange(held.posted, true)) {
    held.hold.is_late = starts && held.escort->stack_pointer() != held.hold.arguments[START_STACK];
    if (state == EscortState::executed && !starts) held.hold.kind = Hold::Kind::executed;
    held.hold.child = held.escort->child();
    events_.post(held.hold);
  }
  if (held.released && (held.posted || ending_ns_)) held.escort->release();
  if (const auto status = held.escort->exit_status())
    events_.post(Reaped{held.hold.thread.pid, *status});
  return held.escort->state() != EscortState::over;
}

void HoldKeeper::work() {
  spinners_.introduce_keeper();
  std::array<pollfd, 2> watched = {{{ring_fd_, POLLIN, 0}, {wake_.get(), POLLIN, 0}}};
  kernel::RecordList records;
  constexpr std::uint64_t kNoTimeout = ~std::uint64_t{0};
  for (std::uint64_t wait_ns = kNoTimeout;;) {
    const timespec wait{0, static_cast<long>(wait_ns)};
    ppoll(watched.data(), watched.size(), wait_ns == kNoTimeout ? nullptr : &wait, nullptr);
    eventfd_t count = 0;
    if (watched[1].revents != 0) eventfd_read(wake_.get(), &count);
    records.clear();
    ring_.drain(records);

    const std::lock_guard lock(mutex_);
    // Releases come first, as a thread that was held may be at its next hook by now.
    held_.remove_if([&](Held& held) { return !advance(held); });
    for (const Bytes record : records) receive(*read_at<hold_record>(record, 0));
    const std::uint64_t now_ns = clock_.now_ns();
    if (ending_ns_ && (held_.empty() || now_ns > *ending_ns_ + kLongestEndingNs)) return;
    wait_ns = kNoTimeout;
    for (const Held& held : held_) {
      const bool moves = !held.posted || held.released;
      const std::uint64_t due_ns = !moves                                      ? kIdlePollNs
                                   : now_ns < held.hold.since_ns + kEagerForNs ? kEagerPollNs
                                                                               : kPatientPollNs;
      wait_ns = std::min(wait_ns, due_ns);
    }
  }
}

}  // namespace utrace::live
