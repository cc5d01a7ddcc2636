#pragma once

#include <cstdint>

namespace utrace::kernel {

// How long a thread of the target waits for a CPU. One that traps while sites switch holds the
// switch up for that long: see bpf/switching.h.
enum class Crowding : std::uint8_t {
  none,
  some,
  // Dozens wait for each CPU. The first thread to trap is then enough to jam the target's lock, and
  // reaches no probe to wait in. So no thread may run during a switch.
  crowd,
};

}  // namespace utrace::kernel
