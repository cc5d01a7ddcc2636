#include "dwarf/function_die.h"

#include "parts.h"

namespace utrace::symbolizer {

std::optional<Dwarf_Die> function_die(const Binary& binary, VirtualAddress entry) {
  DebugInfo* info = binary.parts().debug_info();
  const auto dies = info ? info->functions_at(entry) : std::vector<Dwarf_Die>();
  if (dies.empty()) return std::nullopt;
  return dies.front();
}

}  // namespace utrace::symbolizer
