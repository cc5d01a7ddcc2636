#pragma once

// Reading debugging information entries.

#include <elfutils/libdw.h>

#include <optional>
#include <string_view>
#include <vector>

#include "symbolizer/function.h"

namespace utrace::symbolizer {

// These read the entry's own attribute: none inherits from an origin or a specification.
std::string_view text_of(Dwarf_Die die, unsigned attribute);
std::optional<std::uint64_t> number_of(Dwarf_Die die, unsigned attribute);
std::optional<Dwarf_Die> die_of(Dwarf_Die die, unsigned attribute);

// These do inherit. Empty where there is none.
std::string_view source_name(Dwarf_Die die);
std::string_view linkage_name(Dwarf_Die die);

// The entry at the end of the chain of origins and specifications: the one in the right scope.
Dwarf_Die first_declaration(Dwarf_Die die);
// For each such declaration, its name with its namespaces and classes. Walks each unit once.
std::vector<std::string> qualified_names(const std::vector<Dwarf_Die>& declarations);

std::vector<CodeRange> ranges_of(Dwarf_Die die);

}  // namespace utrace::symbolizer
