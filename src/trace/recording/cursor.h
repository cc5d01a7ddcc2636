#pragma once

// The two smallest parts of the recording format: numbers of variable length, and runs of bytes.

#include <cstdint>
#include <iterator>

#include "base/bytes.h"

namespace utrace::trace {

// Maps differences near zero, of either sign, to small numbers.
inline std::uint64_t zigzag(std::uint64_t value) { return (value << 1) ^ -(value >> 63); }
inline std::uint64_t unzigzag(std::uint64_t value) { return (value >> 1) ^ -(value & 1); }

inline constexpr std::size_t kLongestVarint = 10;

template <class Iterator>
Iterator write_varint(Iterator out, std::uint64_t value) {
  for (; value >= 0x80; value >>= 7) *out++ = value | 0x80;
  *out++ = value;
  return out;
}

inline void put_varint(ByteBuffer& out, std::uint64_t value) {
  write_varint(std::back_inserter(out), value);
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

  [[gnu::always_inline]] std::uint64_t varint() {
    const std::uint8_t* at = next_;
    if (left() >= 2 && (at[0] & at[1]) < 0x80) {  // nearly all are this short
      const bool two_bytes = at[0] >= 0x80;
      next_ = at + (two_bytes ? 2 : 1);
      return two_bytes ? (at[0] & 0x7f) | at[1] << 7 : at[0];
    }
    return long_varint();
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
  [[gnu::noinline]] std::uint64_t long_varint() {
    std::uint64_t value = 0;
    const std::uint8_t* at = next_;
    for (int shift = 0; shift < 64 && at != end_; shift += 7) {
      const std::uint64_t byte = *at++;
      value |= (byte & 0x7f) << shift;
      if (byte >= 0x80) continue;
      next_ = at;
      return value;
    }
    fail();
    return 0;
  }

  const std::uint8_t* next_ = nullptr;
  const std::uint8_t* end_ = nullptr;
  bool failed_ = false;
};

}  // namespace utrace::trace
