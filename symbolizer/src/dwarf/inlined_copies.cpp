#include "dwarf/inlined_copies.h"

#include <dwarf.h>

#include "dwarf/dies.h"
#include "dwarf/walk.h"
#include "types/die.h"

namespace utrace::symbolizer {

bool is_rejoined_half(Dwarf_Die copy, Dwarf_Die origin) {
  const auto column = number_of(copy, DW_AT_call_column);
  if (!column) return false;
  for (const Dwarf_Die declared : {origin, first_declaration(origin)}) {
    if (column == number_of(declared, DW_AT_decl_column) &&
        number_of(copy, DW_AT_call_line) == number_of(declared, DW_AT_decl_line)) {
      return true;
    }
  }
  return false;
}

namespace {

// Static functions of several C++ files may share one. Rust's names hold a hash.
bool has_unique_linker_name(Dwarf_Die function) {
  const types::Die die(function);
  return die.flag(DW_AT_external) || die.unit().number(DW_AT_language) == DW_LANG_Rust;
}

// Spares a walk over a unit that was not optimised.
bool may_hold_copies(Dwarf_Die unit) {
  std::size_t length = 0;
  for (Dwarf_Off offset = 0;; offset += length) {
    Dwarf_Abbrev* form = dwarf_getabbrev(&unit, offset, &length);
    if (form == DWARF_END_ABBREV) return false;
    if (form == nullptr || dwarf_getabbrevtag(form) == DW_TAG_inlined_subroutine) return true;
  }
}

}  // namespace

void for_each_inlined_copy(Dwarf_Die unit, const ElfFile& program,
                           const std::function<bool(Dwarf_Die origin)>& is_wanted,
                           const std::function<void(const InlinedCopy&)>& visit) {
  if (!may_hold_copies(unit)) return;
  void* known_holder = nullptr;
  std::vector<CodeRange> holder_code;
  std::unordered_map<void*, bool> wanted;
  walk_below(unit, [&](Dwarf_Die& die, int tag, std::span<Dwarf_Die> parents) {
    if (tag != DW_TAG_inlined_subroutine) return tag != DW_TAG_enumeration_type;
    const auto holder = std::find_if(parents.rbegin(), parents.rend(), [](Dwarf_Die& parent) {
      return dwarf_tag(&parent) == DW_TAG_subprogram;
    });
    if (holder == parents.rend()) return false;
    if (std::exchange(known_holder, holder->addr) != holder->addr) holder_code = ranges_of(*holder);
    if (holder_code.empty() || !program.is_code(holder_code[0].start)) return false;
    const auto origin = die_of(die, DW_AT_abstract_origin);
    if (!origin) return true;
    const auto [known, is_new] = wanted.try_emplace(origin->addr);
    if (is_new) known->second = is_wanted(*origin);
    if (known->second && !is_rejoined_half(die, *origin)) {
      visit({die, *origin, holder_code[0].start});
    }
    return true;
  });
}

std::string source_identity(Dwarf_Die function) {
  const Dwarf_Die declaration = first_declaration(function);
  std::string_view linked = linkage_name(declaration);
  // Clang names a constructor only where it defines one.
  if (linked.empty()) linked = linkage_name(function);
  if (!linked.empty() && has_unique_linker_name(function)) return std::string(linked);
  // Its file would take the unit's whole line table to tell.
  return fmt::format("{}:{}:{}", linked.empty() ? source_name(declaration) : linked,
                     number_of(declaration, DW_AT_decl_line).value_or(0),
                     number_of(declaration, DW_AT_decl_column).value_or(0));
}

}  // namespace utrace::symbolizer
