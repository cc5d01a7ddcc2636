#pragma once

#include <optional>
#include <vector>

#include "elf/elf_file.h"

namespace utrace::symbolizer {

// The code ranges that .eh_frame describes, which stripping leaves in place.
class FrameTable {
 public:
  explicit FrameTable(const ElfFile& file);
  std::optional<CodeRange> around(VirtualAddress address) const;

 private:
  std::vector<CodeRange> ranges_;  // by start
};

}  // namespace utrace::symbolizer
