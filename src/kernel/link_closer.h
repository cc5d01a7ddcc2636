#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

#include "base/handle.h"
#include "kernel/switch_announcer.h"

namespace utrace::kernel {

// Closes links on other threads. Each close waits for the kernel, and those waits overlap.
class LinkCloser {
 public:
  explicit LinkCloser(int announcing_program = -1) : announcer_(announcing_program) {}
  LinkCloser(const LinkCloser&) = delete;
  // Waits until all are closed.
  ~LinkCloser();

  // It serves attaches too.
  SwitchAnnouncer& announcer() { return announcer_; }
  // Tells of a link that will come to `close`. A load that begins under a broad pattern has a
  // hundred links closed at once, and starting their threads only then would prolong its stall.
  void expect();
  void close(Fd link);
  // Those not yet closed.
  std::size_t backlog() const;
  // Names the closes that have been asked for so far, and tells whether they have all finished.
  std::uint64_t ticket() const;
  bool has_closed(std::uint64_t ticket) const;

 private:
  bool add_thread();
  void work();

  SwitchAnnouncer announcer_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::pair<std::uint64_t, Fd>> waiting_;
  std::set<std::uint64_t> unfinished_;
  std::uint64_t next_serial_ = 0;
  std::size_t expected_ = 0;
  int cpu_ = 0;  // where all the closes that overlap run
  bool ending_ = false;
  std::atomic<bool> run_ahead_ = false;  // the threads have real-time priority
  std::vector<std::thread> threads_;
};

}  // namespace utrace::kernel
