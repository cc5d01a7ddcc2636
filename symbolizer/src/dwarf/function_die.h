#pragma once

#include <elfutils/libdw.h>

#include <optional>

#include "symbolizer/binary.h"

namespace utrace::symbolizer {

// The concrete DW_TAG_subprogram whose code starts at `entry`, wherever its DWARF is kept.
std::optional<Dwarf_Die> function_die(const Binary& binary, VirtualAddress entry);

}  // namespace utrace::symbolizer
