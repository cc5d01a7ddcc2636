#include "symbolizer/selection.h"

#include "parts.h"
#include "text.h"

namespace utrace::symbolizer {

Result<Selection> select_functions(const Binary& binary, const Query& query) {
  constexpr std::string_view kRuntimes[] = {"_", "std::", "core::", "alloc::", "runtime.", "<"};
  Selection selection{.pattern_matched = std::vector<bool>(query.include.size())};
  for (const Symbol& symbol : binary.parts().symbols().functions()) {
    if (symbol.is_ifunc) continue;
    if (!query.include.empty() && !query.include.may_match_symbol(symbol.name)) continue;
    Name name = demangle(symbol.name, symbol.is_go);
    const Candidate candidate{.name = name.text, .symbol = symbol.name};
    const auto matching = query.include.matching(candidate);
    if (query.include.empty() ? starts_with_any(name.text, kRuntimes) || symbol.code.size == 0
                              : matching.empty()) {
      continue;
    }
    bool named_exactly = false;
    for (const std::size_t index : matching) {
      selection.pattern_matched[index] = true;
      named_exactly |= !query.include.has_wildcard(index);
    }
    auto& chosen = selection.functions;
    if (query.exclude.matches(candidate)) continue;
    if (!chosen.empty() && chosen.back().function.code.start == symbol.code.start) continue;
    chosen.push_back({binary.parts().describe(symbol, std::move(name)), named_exactly});
  }
  return selection;
}

}  // namespace utrace::symbolizer
