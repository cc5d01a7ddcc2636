#pragma once

#include "die.h"

namespace utrace::symbolizer::types {

struct RustVariant {
  std::optional<std::uint64_t> tag;  // none for the variant that holds the niche
  Die payload;                       // a structure with the variant's name, as large as the enum
};

struct RustEnum {
  std::optional<Field> tag;           // none where only one variant can exist
  std::vector<RustVariant> variants;  // those that can exist
};

// Nothing for a type that is no enum with fields.
std::optional<RustEnum> rust_enum(Die type);

}  // namespace utrace::symbolizer::types
