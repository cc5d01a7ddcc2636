#pragma once

#include <elfutils/libdw.h>

#include <functional>
#include <span>

namespace utrace::symbolizer {

// Gets an entry with those around it, outermost first, and says whether it wants its children.
using DieVisitor = std::function<bool(Dwarf_Die& die, int tag, std::span<Dwarf_Die> parents)>;

// Visits the entries below `root` in order, in linear time and without recursion. False where the
// unit is corrupt, and only a part of it was visited.
bool walk_below(Dwarf_Die root, const DieVisitor& visit);

}  // namespace utrace::symbolizer
