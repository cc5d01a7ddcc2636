#pragma once

#include <string_view>
#include <vector>

#include "elf/elf_file.h"

namespace utrace::symbolizer {

// One name of some code.
struct Symbol {
  std::string_view name;     // mangled, without its version
  std::string_view version;  // "GLIBC_2.14"
  CodeRange code;
  std::uint32_t object = 0;      // numbers the object file that a local symbol came from; else 0
  bool is_from_archive = false;  // that object was prebuilt, and is not named after a source
  bool is_local = false;
  bool is_ifunc = false;  // `code` is the resolver
  bool is_old_version = false;
  bool is_go = false;
  bool is_go_assembly = false;

  // "@@GLIBC_2.14" for the default version, "@GLIBC_2.2.5" for an old one; else empty.
  std::string version_suffix() const {
    return version.empty() ? "" : (is_old_version ? "@" : "@@") + std::string(version);
  }
};

// Append the functions that `source` defines in the code of `program`. The two differ where
// `source` is a debug file.
void read_symtab(const ElfFile& source, const ElfFile& program, std::vector<Symbol>& symbols);
void read_dynsym(const ElfFile& program, std::vector<Symbol>& symbols);

std::size_t count_exported_functions(const ElfFile& program);
// The table of Elf64_Sym that the loader reads.
Bytes dynamic_symbols(const ElfFile& file);

// The entry of any kind, defined or not, with this name in the file's own tables.
std::optional<Elf64_Sym> find_symbol(const ElfFile& file, std::string_view name);

}  // namespace utrace::symbolizer
