#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "capture/kernel/bpf_programs.h"

namespace utrace::capture {

// Records as they stood in the ring, each behind its size.
struct RecordBatch {
  ByteBuffer bytes;
  std::uint64_t until_ns = 0;  // no earlier record is still to come, but for one being written
  bool last = false;

  template <class Take>
  void for_each(Take&& take) const {
    for (std::size_t at = 0; at < bytes.size();) {
      const std::uint64_t size = *read_at<std::uint64_t>(bytes, at);
      if (!take(Bytes(bytes).subspan(at + sizeof size, size))) return;
      at += sizeof size + size;
    }
  }
};

// Empties the ring on a thread of its own, so that a view's pause loses nothing. What waits in
// memory is bounded; past that the ring fills, and the kernel counts what it drops.
class RecordPump {
 public:
  static Result<std::unique_ptr<RecordPump>> start(const BpfPrograms& programs,
                                                   std::uint64_t ring_bytes);
  ~RecordPump();

  // Waits for the next batch, at most about a tenth of a second. Give the last one back for reuse.
  void next(RecordBatch& batch);
  // After the programs are off: the ring is emptied once more, into a batch marked last.
  void finish();

 private:
  RecordPump(shared_state& shared, std::uint64_t ring_bytes);
  void run();

  shared_state& shared_;
  std::uint64_t most_waiting_bytes_;
  KernelClock clock_;
  std::optional<Ring> ring_;
  Fd wakeups_;
  Fd finish_signal_;
  ByteBuffer filling_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<RecordBatch> waiting_;
  std::vector<ByteBuffer> spares_;  // a new buffer costs more in page faults than its records do
  std::uint64_t waiting_bytes_ = 0;
  bool finishing_ = false;
  std::thread thread_;
};

}  // namespace utrace::capture
