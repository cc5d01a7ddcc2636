#pragma once

#include <cstdint>
#include <functional>

#include "base/handle.h"
#include "base/result.h"
#include "kernel/cpu_occupiers.h"

namespace utrace::kernel {

// Tells the probes when the calling thread sets or removes sites. A thread that hits one meanwhile
// waits there for a moment. bpf/switching.h says why.
class SwitchAnnouncer {
 public:
  // With a negative descriptor it tells nothing.
  explicit SwitchAnnouncer(int program);

  // For a target with dozens of threads that wait for each CPU. The first thread to trap during a
  // switch is enough to jam its lock there, and reaches no probe to wait in. So no thread may run.
  void set_crowded(bool is_crowded) { is_crowded_ = is_crowded; }

  // For one thread at a time.
  Result<Fd> attach(const std::function<Result<Fd>()>& create_link);
  // `serial` counts the closes, which overlap.
  void close(Fd link, std::uint64_t serial);

 private:
  Result<Fd> announced(std::uint64_t switcher, const std::function<Result<Fd>()>& work);

  int program_;
  std::atomic<bool> is_crowded_ = false;
  CpuOccupiers occupiers_;
};

}  // namespace utrace::kernel
