#pragma once

#include <memory>
#include <optional>
#include <span>

#include "dwarf/debug_info.h"
#include "elf/elf_file.h"
#include "elf/frame_table.h"
#include "elf/relocations.h"
#include "go/program.h"
#include "names/name.h"
#include "symbol_table.h"
#include "symbolizer/binary.h"

namespace utrace::symbolizer {

// The tables of one file, each read when first asked for.
struct Binary::Parts {
  Parts(ElfFile opened, OpenOptions given);

  const ElfFile file;
  const OpenOptions options;
  const std::optional<GoProgram> go;
  std::optional<GoRuntime> go_runtime;
  DebugFiles debug_files;

  const SymbolTable& symbols();
  // Whether all that is known of its functions is what it exports.
  bool is_stripped();
  const FrameTable& frames();
  const Relocations& relocations();
  DebugInfo* debug_info();  // null without DWARF

  // The function that `symbol` names, which demangles to `name`.
  Function describe(const Symbol& symbol, Name name);
  // `symbol` picks among functions that the linker folded into one.
  std::optional<Dwarf_Die> die_at(VirtualAddress entry, std::string_view symbol);
  SourceLine declaration(VirtualAddress entry, std::string_view symbol);
  SourceLine source_line(VirtualAddress address);
  // The symbol's own range, or the FDE's where that has no size.
  CodeRange code_of(const Symbol& symbol);

 private:
  std::optional<SymbolTable> symbols_;
  bool is_stripped_ = false;
  std::optional<FrameTable> frames_;
  std::optional<Relocations> relocations_;
  std::optional<std::unique_ptr<DebugInfo>> debug_info_;
};

}  // namespace utrace::symbolizer
