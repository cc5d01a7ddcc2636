#pragma once

// Turns a DWARF type into the table that prints it.

#include <map>
#include <string>
#include <tuple>

#include "base/value_layout.h"
#include "die.h"

namespace utrace::symbolizer::types {

using Syntax = ValueLayouts::Syntax;
using Kind = ValueType::Kind;

// The last entry is `declared` itself. What lies too deep in a large type is opaque.
std::vector<ValueType> read_type(Die declared, Syntax syntax);

// How far a type lies within the value being read.
struct Nesting {
  int levels = 0;
  int pointers = 0;

  Nesting inside() const { return {levels + 1, pointers}; }
  Nesting behind_pointer() const { return {levels + 1, pointers + 1}; }
};

class TypeTable {
 public:
  TypeTable(Syntax syntax, int most_levels) : syntax_(syntax), most_levels_(most_levels) {}

  TypeIndex add(Die declared, Nesting nesting);
  TypeIndex add(ValueType type);
  ValueType describe(Die declared, Nesting nesting);
  ValueMember member(const Field& field, Nesting nesting);
  // Only an address where it leads too far, or to a type that is not described.
  ValueType reference(Die target, Nesting nesting, std::int32_t displacement = 0);
  ValueType record(Die aggregate, Nesting nesting);

  bool overgrown() const;
  std::vector<ValueType> take() { return std::move(types_); }

 private:
  ValueType base_type(Die type) const;
  ValueType enumeration(Die type);
  ValueType pointer(Die type, Nesting nesting);
  ValueType array(Die type, Nesting nesting);

  Syntax syntax_;
  int most_levels_;
  std::vector<ValueType> types_;
  std::map<std::tuple<const void*, int, int>, TypeIndex> known_;  // by type and nesting
};

// A pointer and its length or end, at these offsets. `item` is for slices and ranges.
ValueType sequence(Kind kind, std::uint64_t start, std::uint64_t extent, TypeIndex item = 0);
ValueMember member_at(std::uint64_t offset, TypeIndex type, std::string name = {});
// "Vec" for "Vec<u8>".
std::string without_arguments(std::string_view name);
std::uint64_t truncated(std::uint64_t value, std::uint64_t size);

// Types that a language prints in a way of its own; nothing for the rest.
std::optional<ValueType> describe_rust(TypeTable& table, Die type, Nesting nesting);
std::optional<ValueType> describe_cpp(TypeTable& table, Die type, Nesting nesting);
std::optional<ValueType> describe_go(TypeTable& table, Die declared, Nesting nesting);

// libstdc++'s std::string, which clang declares without describing it.
bool is_declared_std_string(Die type);
inline constexpr std::uint64_t kStdStringSize = 32;

}  // namespace utrace::symbolizer::types
