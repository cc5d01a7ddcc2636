#pragma once

#include <string>
#include <vector>

#include "elf/elf_file.h"

namespace utrace::symbolizer {

// Good enough for advice, and for nothing more: only the loader knows which files it will map.
std::vector<std::string> find_needed_libraries(const ElfFile& file, const std::string& root);

}  // namespace utrace::symbolizer
