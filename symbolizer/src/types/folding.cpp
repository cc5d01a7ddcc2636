#include "folding.h"

#include <algorithm>
#include <set>

#include "die.h"
#include "parts.h"
#include "references.h"
#include "text.h"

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

// Instances of a generic function share one name, and differ in their symbols' hashes.
bool has_other_instance(const Binary& binary, const Function& function) {
  const std::string_view own = before(function.symbol, ".llvm.");
  return std::ranges::any_of(
      binary.parts().symbols().at(function.code.start),
      [&](const Symbol& other) { return before(other.name, ".llvm.") != own; });
}

}  // namespace

bool merges_unlike_functions(const Binary& binary, const Function& function) {
  if (function.language == Language::rust && has_other_instance(binary, function)) return true;
  const bool has_other_name = std::ranges::any_of(
      function.aliases, [&](const std::string& alias) { return alias != function.name; });
  if (!has_other_name || function.language == Language::go) return false;
  // Only in C is a second name usually a true alias.
  if (function.language != Language::c) return true;
  DebugInfo* info = binary.parts().debug_info();
  return info != nullptr && has_unlike_definitions(*info, function);
}

// Equal code is rare in a function that is large, or that names data such as the place of a panic.
// The instances of a generic function share that data.
bool may_stand_for_others(const Binary& binary, const Function& function, Callers& callers) {
  constexpr std::uint64_t kLargestLikelyTwin = 256;
  if (!function.is_local || function.code.size > kLargestLikelyTwin) return false;
  const auto die = binary.parts().die_at(function.code.start, function.symbol);
  const bool is_generic = die && Die(*die).name().ends_with('>');
  const auto references = references_in(binary.parts().file, function.code);
  const bool names_data = std::ranges::any_of(references, [&](const Reference& one) {
    return one.kind == Reference::Kind::value && binary.file_offset(one.target);
  });
  if (!is_generic && names_data) return false;
  return machine_of(binary) == Machine::arm64
             ? arm64::has_several_callers(binary.parts().file, function.code.start)
             : callers.sites_of(function.code.start).size() > 1;
}

}  // namespace utrace::symbolizer::types
