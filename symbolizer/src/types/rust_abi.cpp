// rustc passes a scalar or a pair of scalars in registers, any other value of up to eight bytes as
// one integer, and the rest in memory. DWARF does not say which a type is, but its layout does.

#include <algorithm>

#include "abi.h"
#include "rust_enum.h"

namespace utrace::symbolizer::types {
namespace {

// At most two, in memory order. Nothing for a type that rustc keeps in memory.
using RustScalars = std::optional<std::vector<Scalar>>;

class RustClassifier {
 public:
  // Whether a structure stood for its only field, which it would not under repr(C).
  bool unwrapped = false;

  RustScalars of(Die type, int depth) {
    const std::uint32_t size = type.size().value_or(0);
    if (size == 0) return std::vector<Scalar>{};
    if (size > 16 || depth > kDeepestType || --budget_ < 0) return std::nullopt;
    if (type.tag() == DW_TAG_array_type) return std::nullopt;
    if (!type.is_aggregate()) return {{{0, size, type.is_float(), size == 1 && is_flag(type)}}};
    if (const auto shape = rust_enum(type)) return of_enum(*shape, size, depth);
    unwrapped |= sized_fields(type).size() == 1;
    return of_fields(type, size, depth);
  }

 private:
  static std::vector<Field> sized_fields(Die type) {
    std::vector<Field> fields = fields_of(type);
    std::erase_if(fields, [](const Field& field) { return field.type.size().value_or(0) == 0; });
    std::sort(fields.begin(), fields.end(),
              [](const Field& left, const Field& right) { return left.offset < right.offset; });
    return fields;
  }

  static bool is_flag(Die type) {
    if (type.tag() != DW_TAG_enumeration_type) return type.number(DW_AT_encoding) == DW_ATE_boolean;
    const auto values = type.children(DW_TAG_enumerator);
    return std::all_of(values.begin(), values.end(), [](const Die& value) {
      return value.number(DW_AT_const_value).value_or(2) <= 1;
    });
  }

  static RustScalars paired(const Scalar& first, const Scalar& second, std::uint64_t size) {
    const bool natural =
        first.offset == 0 && second.offset == align_up(first.size, second.size) &&
        size == align_up(second.offset + second.size, std::max(first.size, second.size));
    return natural ? RustScalars({first, second}) : std::nullopt;
  }

  std::optional<Scalar> only_scalar(const Field& field, int depth) {
    const RustScalars scalars = of(field.type, depth + 1);
    if (!scalars || scalars->size() != 1) return std::nullopt;
    Scalar scalar = scalars->front();
    scalar.offset = field.offset;
    return scalar;
  }

  RustScalars of_fields(Die type, std::uint64_t size, int depth) {
    const std::vector<Field> fields = sized_fields(type);
    if (fields.size() == 1 && fields[0].type.size() == size) return of(fields[0].type, depth + 1);
    if (fields.size() != 2) return std::nullopt;
    const auto first = only_scalar(fields[0], depth);
    const auto second = only_scalar(fields[1], depth);
    return first && second ? paired(*first, *second, size) : std::nullopt;
  }

  RustScalars of_enum(const RustEnum& shape, std::uint64_t size, int depth) {
    const auto holder = std::find_if(shape.variants.begin(), shape.variants.end(),
                                     [](const RustVariant& variant) { return !variant.tag; });
    if (holder == shape.variants.end()) return of_tagged(shape, size, depth);
    for (const RustVariant& variant : shape.variants) {
      if (variant.tag && !sized_fields(variant.payload).empty()) return std::nullopt;
    }
    RustScalars scalars = of_fields(holder->payload, size, depth);
    if (!scalars || !shape.tag) return scalars;
    for (Scalar& scalar : *scalars) scalar.one_bit &= scalar.offset != shape.tag->offset;
    return scalars;
  }

  RustScalars of_tagged(const RustEnum& shape, std::uint64_t size, int depth) {
    auto tag = shape.tag ? only_scalar(*shape.tag, depth) : std::nullopt;
    if (!tag) return std::nullopt;
    tag->one_bit = tag->size == 1;
    std::optional<Scalar> common;
    for (const RustVariant& variant : shape.variants) {
      tag->one_bit &= variant.tag <= 1;
      const std::vector<Field> fields = sized_fields(variant.payload);
      if (fields.empty()) continue;
      auto payload = fields.size() == 1 ? only_scalar(fields[0], depth) : std::nullopt;
      if (!payload) return std::nullopt;
      if (common && (common->offset != payload->offset || common->size != payload->size ||
                     common->is_float != payload->is_float)) {
        return std::nullopt;
      }
      payload->one_bit &= !common || common->one_bit;
      common = payload;
    }
    if (common) return paired(*tag, *common, size);
    return tag->size == size ? RustScalars({*tag}) : std::nullopt;
  }

  int budget_ = 1024;
};

}  // namespace

Passing rust_passing(Die type) {
  const auto size = type.size();
  if (!size) return {};
  RustClassifier classifier;
  RustScalars scalars = classifier.of(type, 0);
  if (!scalars && *size > 8) return {Passing::Way::pointer, *size};
  if (!scalars) scalars = {{0, static_cast<std::uint32_t>(*size)}};
  if (*size == 16 && scalars->size() == 1 && !scalars->front().is_float) scalars = {{0, 8}, {8, 8}};
  Passing passing{Passing::Way::registers, *size, *scalars};
  // An extern "C" function packs a small structure's two fields into one register.
  const bool small_structure = *size <= 8 && !type.name().starts_with('(') && !rust_enum(type);
  passing.doubtful = scalars->size() == 2 && (classifier.unwrapped || small_structure);
  return passing;
}

}  // namespace utrace::symbolizer::types
