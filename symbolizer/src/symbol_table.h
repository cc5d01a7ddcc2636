#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "elf/symbols.h"

namespace utrace::symbolizer {

// A file's function symbols from all sources, by address, each name once.
class SymbolTable {
 public:
  explicit SymbolTable(std::vector<Symbol> symbols);

  // Cold parts are not among these.
  const std::vector<Symbol>& functions() const { return functions_; }
  // The names of the function that starts at `address`, the most public one first.
  std::span<const Symbol> at(VirtualAddress address) const;
  const Symbol* function_around(VirtualAddress address) const;
  // The first function of this exact linker name. Searches them all.
  const Symbol* named(std::string_view name) const;

  const Symbol* cold_part_around(VirtualAddress address) const;
  std::vector<CodeRange> cold_parts_of(VirtualAddress function) const;
  const Symbol* owner_of(const Symbol& cold_part) const;

 private:
  void find_cold_part_owners();

  std::vector<Symbol> functions_;
  std::vector<Symbol> cold_parts_;
  std::vector<const Symbol*> owners_;  // of each cold part
  std::unordered_map<VirtualAddress, std::vector<CodeRange>> parts_by_owner_;
};

}  // namespace utrace::symbolizer
