#pragma once

#include <algorithm>
#include <string_view>

#include "base/bytes.h"

namespace utrace::symbolizer {

inline std::string_view as_text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// As much of the range as `bytes` has.
inline Bytes slice(Bytes bytes, std::uint64_t offset, std::uint64_t size = ~std::uint64_t{0}) {
  if (offset >= bytes.size()) return {};
  return bytes.subspan(offset, std::min<std::uint64_t>(size, bytes.size() - offset));
}

// The text from `offset` to the next NUL; empty where there is none.
inline std::string_view string_at(Bytes bytes, std::uint64_t offset) {
  const std::string_view rest = as_text(slice(bytes, offset));
  const std::size_t end = rest.find('\0');
  return end == std::string_view::npos ? std::string_view() : rest.substr(0, end);
}

// Reads untrusted bytes in order. Past their end every read gives zero, and `ok` turns false.
class Cursor {
 public:
  explicit Cursor(Bytes bytes, std::uint64_t position = 0) : bytes_(bytes), position_(position) {}

  bool ok() const { return position_ <= bytes_.size(); }
  bool at_end() const { return position_ >= bytes_.size(); }
  std::uint64_t position() const { return position_; }

  void skip(std::uint64_t size) {
    position_ = ok() && size <= bytes_.size() - position_ ? position_ + size : bytes_.size() + 1;
  }

  Bytes take(std::uint64_t size) {
    skip(size);
    return ok() ? bytes_.subspan(position_ - size, size) : Bytes();
  }

  template <class T>
  T read() {
    return read_at<T>(take(sizeof(T)), 0).value_or(T{});
  }

  std::uint64_t varint() {
    std::uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
      const auto byte = read<std::uint8_t>();
      value |= std::uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) break;
    }
    return value;
  }

  std::string_view string() {
    const std::string_view text = string_at(bytes_, position_);
    take(text.size() + 1);
    return text;
  }

 private:
  Bytes bytes_;
  std::uint64_t position_;
};

// Calls `visit` with each whole T of a table.
template <class T, class Visit>
void for_each_record(Bytes table, Visit&& visit) {
  for (std::uint64_t offset = 0; const auto record = read_at<T>(table, offset);
       offset += sizeof(T)) {
    visit(*record);
  }
}

}  // namespace utrace::symbolizer
