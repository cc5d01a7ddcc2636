#pragma once

#include <elfutils/libdw.h>

#include "symbolizer/inlines.h"

namespace utrace::symbolizer {

inline CopyKey key_of(const Dwarf_Die& die) { return {die.addr, die.cu}; }

inline Dwarf_Die die_of(CopyKey key) {
  return {.addr = key.entry, .cu = static_cast<Dwarf_CU*>(key.unit)};
}

}  // namespace utrace::symbolizer
