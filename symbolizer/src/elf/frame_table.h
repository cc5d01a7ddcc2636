#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "elf/elf_file.h"
#include "symbolizer/inlines.h"

namespace utrace::symbolizer {

// The code ranges that .eh_frame describes, which stripping leaves in place.
class FrameTable {
 public:
  explicit FrameTable(const ElfFile& file);
  std::optional<CodeRange> around(VirtualAddress address) const;
  // Appends those of the function, or the cold part, that starts at `start`.
  void add_landing_pads(const ElfFile& file, VirtualAddress start,
                        std::vector<LandingPad>& pads) const;

 private:
  std::vector<CodeRange> ranges_;                                        // by start
  std::unordered_map<VirtualAddress, VirtualAddress> exception_tables_;  // by their code's start
};

}  // namespace utrace::symbolizer
