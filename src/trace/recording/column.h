#pragma once

#include <algorithm>

#include "trace/recording/cursor.h"

namespace utrace::trace {

// A column of the block that is being written. It makes room once for each value, where a vector
// would for each byte.
class Column {
 public:
  std::size_t size() const { return size_; }
  Bytes bytes() const { return {room_.data(), size_}; }
  void clear() { size_ = 0; }

  void put_varint(std::uint64_t value) {
    std::uint8_t* start = room_for(kLongestVarint);
    size_ += write_varint(start, value) - start;
  }

  void put(Bytes bytes) {
    std::ranges::copy(bytes, room_for(bytes.size()));
    size_ += bytes.size();
  }

 private:
  std::uint8_t* room_for(std::size_t count) {
    if (room_.size() < size_ + count) grow(count);
    return room_.data() + size_;
  }
  [[gnu::noinline]] void grow(std::size_t count) { room_.resize(2 * size_ + count); }

  ByteBuffer room_;
  std::size_t size_ = 0;
};

}  // namespace utrace::trace
