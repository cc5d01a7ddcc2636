#pragma once

// Reads what the probes copied of a Rust future. Each gives nothing where that is missing.

#include "base/future_layout.h"
#include "trace/values/snapshot.h"

namespace utrace::trace {

inline std::optional<std::uint64_t> future_address(const FutureLayout& layout, Bytes at_entry) {
  const auto base = Snapshot(at_entry).value_of(layout.address);
  return base ? std::optional(*base + layout.displacement) : std::nullopt;
}

// `address` is the outermost future's.
inline std::optional<std::uint8_t> future_state(const FutureShape& shape, std::uint64_t address,
                                                Bytes captured) {
  std::uint8_t state = 0;
  if (Snapshot(captured).read(address + shape.state_offset, bytes_of(state)) == 0) return {};
  return state;
}

inline std::optional<std::uint8_t> state_before_poll(const FutureLayout& layout, Bytes at_entry) {
  const auto address = future_address(layout, at_entry);
  return address ? future_state(layout.futures[0], *address, at_entry) : std::nullopt;
}

}  // namespace utrace::trace
