#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "dwarf/dwarf_sections.h"

namespace utrace::symbolizer {

// A .dwp file: many .dwo files end to end, with an index and one table of strings.
class DwarfPackage {
 public:
  static Result<DwarfPackage> read(ElfFile file);

  // The sections that the unit's .dwo had, less its strings; none where it is not in here.
  std::vector<NamedBytes> unit(std::uint64_t id) const;
  NamedBytes strings() const { return {".debug_str.dwo", sections_[".debug_str.dwo"]}; }

 private:
  DwarfPackage(ElfFile file, DwarfSections sections)
      : file_(std::move(file)), sections_(std::move(sections)) {}

  ElfFile file_;
  DwarfSections sections_;
  std::uint16_t version_ = 0;
  Bytes columns_, offsets_, sizes_;
  std::unordered_map<std::uint64_t, std::uint32_t> rows_;  // by unit id, from 0
};

}  // namespace utrace::symbolizer
