#include "parts.h"

#include "go/symbols.h"
#include "text.h"
#include "x86_64/references.h"

namespace utrace::symbolizer {

Binary::Parts::Parts(ElfFile opened, OpenOptions given)
    : file(std::move(opened)), options(std::move(given)), go(read_go_program(file)) {}

const SymbolTable& Binary::Parts::symbols() {
  if (symbols_) return *symbols_;
  std::vector<Symbol> all;
  read_symtab(file, file, all);
  read_dynsym(file, all);
  if (go) add_go_symbols(*go, file, all);
  return symbols_.emplace(std::move(all));
}

const FrameTable& Binary::Parts::frames() { return frames_ ? *frames_ : frames_.emplace(file); }

const Relocations& Binary::Parts::relocations() {
  return relocations_ ? *relocations_ : relocations_.emplace(file);
}

DebugInfo* Binary::Parts::debug_info() {
  if (!debug_info_) debug_info_ = DebugInfo::open(file);
  return debug_info_->get();
}

CodeRange Binary::Parts::code_of(const Symbol& symbol) {
  CodeRange code = symbol.code;
  for (const Symbol& alias : symbols().at(code.start)) {
    code.size = std::max(code.size, alias.code.size);
  }
  if (code.size != 0) return code;
  const auto frame = frames().around(code.start);
  return frame && frame->start == code.start ? *frame : code;
}

Function Binary::Parts::describe(const Symbol& symbol, Name name) {
  Function function{.name = std::move(name.text),
                    .symbol = std::string(symbol.name),
                    .language = name.language,
                    .code = code_of(symbol),
                    .cold_parts = symbols().cold_parts_of(symbol.code.start),
                    .is_clone = name.is_clone,
                    .is_local = true};
  for (const Symbol& other : symbols().at(symbol.code.start)) {
    function.is_local &= other.is_local || contains(other.name, ".llvm.");
    if (other.name == symbol.name) continue;
    std::string alias = demangle(other.name, other.is_go).text;
    if (alias != function.name) function.aliases.push_back(std::move(alias));
  }
  std::ranges::sort(function.aliases);
  function.aliases.erase(std::unique(function.aliases.begin(), function.aliases.end()),
                         function.aliases.end());
  function.is_go_assembly = symbol.is_go_assembly;

  // LLVM's numbered cold parts are called, so a return from one is no exit.
  std::erase_if(function.cold_parts, [&](const CodeRange& part) {
    if (symbols().cold_part_around(part.start)->name.ends_with(".cold")) return false;
    return std::ranges::any_of(references_in(file, function.code), [&](const Reference& use) {
      return use.kind == Reference::Kind::call && use.target == part.start;
    });
  });
  return function;
}

}  // namespace utrace::symbolizer
