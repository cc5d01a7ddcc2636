#include "rust_enum.h"

#include <algorithm>

#include "type_table.h"

namespace utrace::symbolizer::types {
namespace {

// Types of no size can hold one another any number of times.
constexpr int kMostEmptyTypesVisited = 1024;

std::optional<RustEnum> read_rust_enum(Die type, int& budget);

// Such as Infallible, whose variant of a Result has no tag to tell it from the other.
bool is_uninhabited(Die type, int& budget) {
  if (type.name() == "!") return true;
  if (type.size() != 0 || --budget < 0) return false;
  if (type.tag() == DW_TAG_enumeration_type) return type.children().empty();
  if (const auto inner = read_rust_enum(type, budget)) return inner->variants.empty();
  const auto fields = fields_of(type);
  return type.tag() != DW_TAG_union_type &&
         std::any_of(fields.begin(), fields.end(),
                     [&](const Field& field) { return is_uninhabited(field.type, budget); });
}

std::optional<RustEnum> read_rust_enum(Die type, int& budget) {
  const auto parts = type.children(DW_TAG_variant_part);
  if (parts.empty()) return std::nullopt;
  RustEnum found;
  if (const Die tag = parts.front().reference(DW_AT_discr)) found.tag = field_of(tag);
  for (const Die& variant : parts.front().children(DW_TAG_variant)) {
    const auto members = variant.children(DW_TAG_member);
    if (members.empty()) continue;
    RustVariant read{.payload = members.front().type()};
    if (found.tag && variant.has(DW_AT_discr_value)) {
      const auto tag = variant.number(DW_AT_discr_value, found.tag->type.is_signed());
      if (!tag) return RustEnum{};
      read.tag = truncated(*tag, found.tag->type.size().value_or(8));
    }
    const auto fields = fields_of(read.payload);
    if (std::none_of(fields.begin(), fields.end(),
                     [&](const Field& field) { return is_uninhabited(field.type, budget); })) {
      found.variants.push_back(read);
    }
  }
  return found;
}

}  // namespace

std::optional<RustEnum> rust_enum(Die type) {
  int budget = kMostEmptyTypesVisited;
  return read_rust_enum(type, budget);
}

}  // namespace utrace::symbolizer::types
