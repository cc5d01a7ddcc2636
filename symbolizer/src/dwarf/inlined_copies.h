#pragma once

// The places where a compiler put a function's body in place of a call to it.

#include <elfutils/libdw.h>

#include <functional>
#include <string>

#include "dwarf/debug_info.h"

namespace utrace::symbolizer {

struct InlinedCopy {
  Dwarf_Die die;          // the DW_TAG_inlined_subroutine
  Dwarf_Die origin;       // the function that it is a copy of
  VirtualAddress holder;  // the entry of the function whose code it is in
};

// GCC splits a function in two, and may then inline the second half back into the first. It
// records that as a call at the place of the declaration.
bool is_rejoined_half(Dwarf_Die copy, Dwarf_Die origin);

// Visits one unit's copies of the functions that are wanted, less those in code that the linker
// discarded. Asks once about each function.
void for_each_inlined_copy(Dwarf_Die unit, const ElfFile& program,
                           const std::function<bool(Dwarf_Die origin)>& is_wanted,
                           const std::function<void(const InlinedCopy&)>& visit);

// The same text for all entries that describe one source function, in whichever unit: its own
// body, its clones and the origins of its inlined copies.
std::string source_identity(Dwarf_Die function);

}  // namespace utrace::symbolizer
