#pragma once

#include "elf/elf_file.h"

namespace utrace::symbolizer {

// MiniDebugInfo: an ELF file with the local functions' symbols, packed by xz into `section`.
Result<ElfFile> unpack_mini_debug_info(const Section& section);

}  // namespace utrace::symbolizer
