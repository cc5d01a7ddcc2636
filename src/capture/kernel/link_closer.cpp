#include "capture/kernel/link_closer.h"

namespace utrace::capture {
namespace {
constexpr std::size_t kMaxClosingThreads = 256;
}

LinkCloser::~LinkCloser() {
  {
    const std::lock_guard lock(mutex_);
    ending_ = true;
  }
  changed_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void LinkCloser::close(Fd link) {
  if (!link) return;
  const std::lock_guard lock(mutex_);
  waiting_.push_back(std::move(link));
  if (++backlog_ > threads_.size() && threads_.size() < kMaxClosingThreads) {
    threads_.emplace_back(&LinkCloser::work, this);
  }
  changed_.notify_one();
}

std::size_t LinkCloser::backlog() const {
  const std::lock_guard lock(mutex_);
  return backlog_;
}

void LinkCloser::work() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return ending_ || !waiting_.empty(); });
    if (waiting_.empty()) return;
    Fd link = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    link = Fd();
    lock.lock();
    --backlog_;
  }
}

}  // namespace utrace::capture
