#pragma once

// Tells other people's code by names and places alone, for a file without DWARF.

#include <string>
#include <unordered_set>

#include "names/name.h"
#include "symbol_table.h"

namespace utrace::symbolizer {

// Start-up code, static initialisers, thunks and the like, which no source file spells out.
bool is_compiler_made(std::string_view symbol);
// In a namespace of the C++ runtime, or with a name that C reserves for its own.
bool has_runtime_name(const Name& name);

// Rust's standard library and what it uses, which come compiled with the toolchain.
bool is_prebuilt_crate(std::string_view crate);

// The prebuilt crates, and those whose panic messages in `file` name a path in a package registry.
std::unordered_set<std::string> foreign_crates(const ElfFile& file);

// Whether this is a Rust program in which next to nothing was inlined.
bool is_unoptimised_rust(const SymbolTable& symbols);

// The part of a static program that came from the C library, whose names have no namespace. It is
// linked last, so it starts at the first of its internal names after the start-up code.
class StaticRuntime {
 public:
  StaticRuntime(const ElfFile& file, const SymbolTable& symbols);
  bool contains(const Symbol& symbol) const;

 private:
  VirtualAddress ordinary_code_{};  // what is before it was set apart as cold or start-up code
  std::optional<VirtualAddress> after_main_;
  std::optional<CodeRange> before_main_;  // lld puts link-time optimised code after the libraries
};

}  // namespace utrace::symbolizer
