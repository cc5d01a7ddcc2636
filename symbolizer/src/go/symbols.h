#pragma once

#include <vector>

#include "elf/symbols.h"
#include "go/program.h"

namespace utrace::symbolizer {

// Marks those of `symbols` that are Go's, adds the functions that only the line table names, and
// drops the wrappers between Go's two ABIs, which would count a call twice.
void add_go_symbols(const GoProgram& program, const ElfFile& file, std::vector<Symbol>& symbols);

}  // namespace utrace::symbolizer
