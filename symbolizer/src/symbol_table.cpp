#include "symbol_table.h"

#include <algorithm>
#include <bitset>
#include <tuple>

#include "names/name.h"

namespace utrace::symbolizer {
namespace {

// Assembly may give a function further entries, and symbols, inside itself.
constexpr int kMostNestedSymbols = 16;

bool comes_before(const Symbol& left, const Symbol& right) {
  if (left.code.start != right.code.start) return left.code.start < right.code.start;
  const auto rank = [](const Symbol& symbol) {
    return std::tuple(symbol.is_local, symbol.is_old_version, symbol.name.find_first_not_of('_'),
                      symbol.name.size(), symbol.name, symbol.version.empty(), symbol.version);
  };
  return rank(left) < rank(right);
}

void sort_and_merge(std::vector<Symbol>& symbols) {
  std::sort(symbols.begin(), symbols.end(), comes_before);
  const auto repeats = [](const Symbol& kept, const Symbol& next) {
    return kept.code.start == next.code.start && kept.name == next.name &&
           (next.version.empty() || next.version == kept.version);
  };
  symbols.erase(std::unique(symbols.begin(), symbols.end(), repeats), symbols.end());
}

VirtualAddress start_of(const Symbol& symbol) { return symbol.code.start; }

const Symbol* symbol_around(const std::vector<Symbol>& symbols, VirtualAddress address) {
  auto next = std::ranges::upper_bound(symbols, address, {}, start_of);
  for (int step = 0; step < kMostNestedSymbols && next != symbols.begin(); ++step) {
    if ((--next)->code.contains(address)) return &*next;
  }
  return nullptr;
}

}  // namespace

SymbolTable::SymbolTable(std::vector<Symbol> symbols) : functions_(std::move(symbols)) {
  std::erase_if(functions_, [&](const Symbol& symbol) {
    if (symbol.is_go || cold_part_owner(symbol.name).empty()) return false;
    cold_parts_.push_back(symbol);
    return true;
  });
  sort_and_merge(functions_);
  sort_and_merge(cold_parts_);
  if (!cold_parts_.empty()) find_cold_part_owners();
}

void SymbolTable::find_cold_part_owners() {
  std::unordered_map<std::string_view, std::vector<const Symbol*>> namesakes;
  for (const Symbol& part : cold_parts_) namesakes[cold_part_owner(part.name)];
  // Hashing every long name would be a tenth of the time that a search takes.
  const auto sketch = [](std::string_view name) {
    return (name.size() * 251 + name[name.size() / 2] * 31 + name[name.size() * 3 / 4]) & 0xffff;
  };
  std::bitset<0x10000> sketches;
  for (const auto& [name, functions] : namesakes) sketches.set(sketch(name));
  for (const Symbol& function : functions_) {
    if (!sketches[sketch(function.name)]) continue;
    const auto found = namesakes.find(function.name);
    if (found != namesakes.end()) found->second.push_back(&function);
  }
  for (const Symbol& part : cold_parts_) {
    // Static functions of several object files may share a name.
    const auto& candidates = namesakes[cold_part_owner(part.name)];
    auto owner = std::ranges::find(candidates, part.object, &Symbol::object);
    if (owner == candidates.end()) owner = std::ranges::find(candidates, false, &Symbol::is_local);
    if (candidates.size() == 1) owner = candidates.begin();
    owners_.push_back(owner == candidates.end() ? nullptr : *owner);
    if (!owners_.back() || part.code.size == 0) continue;
    auto& parts = parts_by_owner_[owners_.back()->code.start];
    if (parts.empty() || parts.back() != part.code) parts.push_back(part.code);
  }
}

std::span<const Symbol> SymbolTable::at(VirtualAddress address) const {
  return {std::ranges::lower_bound(functions_, address, {}, start_of),
          std::ranges::upper_bound(functions_, address, {}, start_of)};
}

const Symbol* SymbolTable::function_around(VirtualAddress address) const {
  return symbol_around(functions_, address);
}

const Symbol* SymbolTable::named(std::string_view name) const {
  const auto found = std::ranges::find(functions_, name, &Symbol::name);
  return found == functions_.end() ? nullptr : &*found;
}

const Symbol* SymbolTable::cold_part_around(VirtualAddress address) const {
  return symbol_around(cold_parts_, address);
}

std::vector<CodeRange> SymbolTable::cold_parts_of(VirtualAddress function) const {
  const auto found = parts_by_owner_.find(function);
  return found == parts_by_owner_.end() ? std::vector<CodeRange>() : found->second;
}

const Symbol* SymbolTable::owner_of(const Symbol& cold_part) const {
  return owners_[&cold_part - cold_parts_.data()];
}

}  // namespace utrace::symbolizer
