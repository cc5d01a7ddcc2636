#include "capture/stream/record_pump.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

namespace utrace::capture {
namespace {
constexpr int kPumpPeriodMs = 100;
constexpr std::size_t kMostSpareBuffers = 4;
constexpr std::uint64_t kRingsOfBacklog = 16;
constexpr std::uint64_t kMostBacklogBytes = 1 << 30;
}  // namespace

RecordPump::RecordPump(shared_state& shared, std::uint64_t ring_bytes)
    : shared_(shared),
      most_waiting_bytes_(std::min(kRingsOfBacklog * ring_bytes, kMostBacklogBytes)),
      wakeups_(epoll_create1(EPOLL_CLOEXEC)),
      finish_signal_(eventfd(0, EFD_CLOEXEC)) {}

Result<std::unique_ptr<RecordPump>> RecordPump::start(const BpfPrograms& programs,
                                                      std::uint64_t ring_bytes) {
  std::unique_ptr<RecordPump> pump(new RecordPump(programs.shared(), ring_bytes));
  pump->ring_ =
      UTRACE_TRY(Ring::open(programs.records_ring(), [&bytes = pump->filling_](Bytes record) {
        const std::uint64_t size = record.size();
        const auto* size_bytes = reinterpret_cast<const std::uint8_t*>(&size);
        bytes.insert(bytes.end(), size_bytes, size_bytes + sizeof size);
        bytes.insert(bytes.end(), record.begin(), record.end());
      }));
  // By edge: the ring is readable with a single record in it, and a batch should be worth waking
  // for.
  for (const int fd : {programs.records_ring(), pump->finish_signal_.get()}) {
    epoll_event event{EPOLLIN | EPOLLET, {}};
    if (epoll_ctl(pump->wakeups_.get(), EPOLL_CTL_ADD, fd, &event) != 0) {
      return fail_errno("cannot wait for the ring buffer");
    }
  }
  pump->thread_ = std::thread(&RecordPump::run, pump.get());
  return pump;
}

RecordPump::~RecordPump() {
  finish();
  if (thread_.joinable()) thread_.join();
}

void RecordPump::finish() {
  const std::lock_guard lock(mutex_);
  finishing_ = true;
  eventfd_write(finish_signal_.get(), 1);
  changed_.notify_all();
}

void RecordPump::run() {
  for (bool last = false; !last;) {
    live(shared_.reader_asleep) = 1;
    epoll_event event{};
    epoll_wait(wakeups_.get(), &event, 1, kPumpPeriodMs);
    live(shared_.reader_asleep) = 0;

    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return finishing_ || waiting_bytes_ < most_waiting_bytes_; });
    last = finishing_;
    if (filling_.capacity() == 0 && !spares_.empty()) {
      filling_ = std::move(spares_.back());
      spares_.pop_back();
    }
    lock.unlock();
    filling_.clear();
    const std::uint64_t until_ns = clock_.now_ns();
    ring_->drain();

    lock.lock();
    if (filling_.empty() && !waiting_.empty()) {
      waiting_.back().until_ns = until_ns;
      waiting_.back().last = last;
    } else {
      waiting_bytes_ += filling_.capacity();
      waiting_.push_back({std::exchange(filling_, {}), until_ns, last});
    }
    changed_.notify_all();
  }
}

void RecordPump::next(RecordBatch& batch) {
  std::unique_lock lock(mutex_);
  if (batch.bytes.capacity() > 0 && spares_.size() < kMostSpareBuffers) {
    spares_.push_back(std::move(batch.bytes));
  }
  changed_.wait(lock, [&] { return !waiting_.empty(); });
  batch = std::move(waiting_.front());
  waiting_.pop_front();
  waiting_bytes_ -= batch.bytes.capacity();
  changed_.notify_all();
}

}  // namespace utrace::capture
