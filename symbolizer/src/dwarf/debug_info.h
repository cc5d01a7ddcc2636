#pragma once

#include <elfutils/libdw.h>

#include <memory>
#include <optional>
#include <vector>

#include "elf/elf_file.h"
#include "symbolizer/function.h"

namespace utrace::symbolizer {

// A program's DWARF. Only the units that a question touches are read.
class DebugInfo {
 public:
  // Null where `file` has none. The file must outlive the result.
  static std::unique_ptr<DebugInfo> open(const ElfFile& file);

  std::size_t unit_count() const { return units_.size(); }
  std::optional<Dwarf_Die> unit(std::size_t index);
  // The subprograms whose code starts at `entry`: several where the linker folded them.
  std::vector<Dwarf_Die> functions_at(VirtualAddress entry);
  SourceLine declaration(Dwarf_Die function);
  SourceLine source_line(VirtualAddress address);

 private:
  struct Entry {
    VirtualAddress address;
    Dwarf_Die die;
  };
  struct Unit {
    Dwarf_Die die;
    std::optional<std::vector<Entry>> functions;  // by address
  };
  struct UnitRange {
    CodeRange code;
    VirtualAddress reach;  // the last end of this and all earlier ranges
    std::size_t unit;
  };

  explicit DebugInfo(const ElfFile& file) : program_(file) {}
  void index_ranges();
  std::vector<std::size_t> units_around(VirtualAddress address);
  const std::vector<Entry>& functions_of(std::size_t index);

  const ElfFile& program_;
  Owned<Dwarf, dwarf_end> dwarf_;
  std::vector<Unit> units_;
  std::optional<std::vector<UnitRange>> ranges_;  // by start
};

}  // namespace utrace::symbolizer
