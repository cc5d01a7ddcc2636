#include "folding.h"

#include <algorithm>
#include <set>

#include "die.h"
#include "parts.h"

namespace utrace::symbolizer::types {
namespace {

// Equal for C types whose values print alike.
std::string sketch_of(Die type) {
  if (type.is_pointer()) return type.type().name() == "char" ? "char*" : "*";
  return fmt::format("{} {} {}", type.tag(), type.name(), type.size().value_or(0));
}

// A true alias has no definition of its own.
bool has_unlike_definitions(DebugInfo& info, const Function& function) {
  std::set<std::string> signatures;
  for (const std::size_t index : info.units_around(function.code.start)) {
    const auto unit = info.unit(index);
    for (const Die& other : (unit ? Die(*unit) : Die()).children(DW_TAG_subprogram)) {
      const bool is_named =
          other.name() == function.name || std::ranges::count(function.aliases, other.name()) != 0;
      if (!is_named || (!other.has(DW_AT_low_pc) && !other.has(DW_AT_ranges))) continue;
      std::string signature = sketch_of(other.type());
      for (const Die& parameter : other.children(DW_TAG_formal_parameter)) {
        signature += "," + sketch_of(parameter.type());
      }
      signatures.insert(std::move(signature));
    }
  }
  return signatures.size() > 1;
}

}  // namespace

bool merges_unlike_functions(const Binary& binary, const Function& function) {
  const bool has_other_name = std::ranges::any_of(
      function.aliases, [&](const std::string& alias) { return alias != function.name; });
  if (!has_other_name || function.language == Language::go) return false;
  // Only in C is a second name usually a true alias.
  if (function.language != Language::c) return true;
  DebugInfo* info = binary.parts().debug_info();
  return info != nullptr && has_unlike_definitions(*info, function);
}

}  // namespace utrace::symbolizer::types
