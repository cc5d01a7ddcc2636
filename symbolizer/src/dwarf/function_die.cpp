#include "dwarf/function_die.h"

#include "parts.h"

namespace utrace::symbolizer {

std::optional<Dwarf_Die> function_die(const Binary& binary, VirtualAddress entry) {
  return binary.parts().die_at(entry, {});
}

}  // namespace utrace::symbolizer
