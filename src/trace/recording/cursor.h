#pragma once

// The two smallest parts of the recording format: numbers of variable length, and runs of bytes.

#include <cstdint>

#include "base/bytes.h"

namespace utrace::trace {

// Maps differences near zero, of either sign, to small numbers.
inline std::uint64_t zigzag(std::uint64_t value) { return (value << 1) ^ -(value >> 63); }
inline std::uint64_t unzigzag(std::uint64_t value) { return (value >> 1) ^ -(value & 1); }

inline void put_varint(ByteBuffer& out, std::uint64_t value) {
  for (; value >= 0x80; value >>= 7) out.push_back(value | 0x80);
  out.push_back(value);
}

inline void put_sized(ByteBuffer& out, Bytes bytes) {
  put_varint(out, bytes.size());
  out.insert(out.end(), bytes.begin(), bytes.end());
}

// Reads bytes that may be corrupt. A read that fails yields nothing and marks the cursor, so
// that a caller can check once, after several.
class Cursor {
 public:
  Cursor() = default;
  explicit Cursor(Bytes bytes) : next_(bytes.data()), end_(next_ + bytes.size()) {}

  bool failed() const { return failed_; }
  std::size_t left() const { return end_ - next_; }

  void fail() {
    failed_ = true;
    next_ = end_;
  }

  std::uint64_t varint() {
    std::uint64_t value = 0;
    for (int shift = 0; shift < 64 && next_ != end_; shift += 7) {
      const std::uint64_t byte = *next_++;
      value |= (byte & 0x7f) << shift;
      if (byte < 0x80) return value;
    }
    fail();
    return 0;
  }

  Bytes take(std::uint64_t size) {
    if (size > left()) {
      fail();
      return {};
    }
    next_ += size;
    return {next_ - size, size};
  }

  Bytes sized() { return take(varint()); }

 private:
  const std::uint8_t* next_ = nullptr;
  const std::uint8_t* end_ = nullptr;
  bool failed_ = false;
};

}  // namespace utrace::trace
