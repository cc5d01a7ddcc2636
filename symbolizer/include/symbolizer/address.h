#pragma once

#include <compare>
#include <cstdint>

namespace utrace::symbolizer {

// An address as the linker gave it, before any load bias.
enum class VirtualAddress : std::uint64_t {};
// A position in the file, which is what a uprobe takes.
enum class FileOffset : std::uint64_t {};

constexpr std::uint64_t raw(VirtualAddress address) { return static_cast<std::uint64_t>(address); }
constexpr std::uint64_t raw(FileOffset offset) { return static_cast<std::uint64_t>(offset); }
constexpr VirtualAddress operator+(VirtualAddress address, std::uint64_t bytes) {
  return VirtualAddress{raw(address) + bytes};
}

struct CodeRange {
  VirtualAddress start{};
  std::uint64_t size = 0;

  constexpr VirtualAddress end() const { return start + size; }
  constexpr bool contains(VirtualAddress address) const { return raw(address) - raw(start) < size; }
  bool operator==(const CodeRange&) const = default;
};

}  // namespace utrace::symbolizer
