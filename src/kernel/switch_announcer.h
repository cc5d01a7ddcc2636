#pragma once

#include <cstdint>
#include <functional>

#include "base/handle.h"
#include "base/result.h"
#include "kernel/cpu_occupiers.h"
#include "kernel/crowding.h"

namespace utrace::kernel {

// Tells the probes when the calling thread sets or removes sites. A thread that hits one meanwhile
// waits there for a moment. bpf/switching.h says why.
class SwitchAnnouncer {
 public:
  // With a negative descriptor it tells nothing.
  explicit SwitchAnnouncer(int program);

  void adapt_to(Crowding crowding) { crowding_ = crowding; }

  // For one thread at a time.
  Result<Fd> attach(const std::function<Result<Fd>()>& create_link);
  // `serial` counts the closes, which overlap.
  void close(Fd link, std::uint64_t serial);

 private:
  Result<Fd> announced(std::uint64_t switcher, const std::function<Result<Fd>()>& work);

  int program_;
  std::atomic<Crowding> crowding_ = Crowding::some;
  CpuOccupiers occupiers_;
};

}  // namespace utrace::kernel
