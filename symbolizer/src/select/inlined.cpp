#include "select/inlined.h"

#include <dwarf.h>

#include <map>
#include <set>
#include <unordered_map>

#include "dwarf/dies.h"
#include "dwarf/inlined_copies.h"
#include "select/async_bodies.h"
#include "select/wording.h"
#include "text.h"

namespace utrace::symbolizer {
namespace {

// A walk over this much DWARF takes a few tenths of a second.
constexpr std::uint64_t kLargestFullScan = 32 << 20;
constexpr std::size_t kMostHoldersKept = 32;

struct InlinedFunction {
  Dwarf_Die origin;
  Language language = Language::c;  // of its unit
  std::set<VirtualAddress> holders;
  bool is_selected = false;
};

Language language_of_unit(Dwarf_Die unit) {
  return number_of(unit, DW_AT_language) == DW_LANG_Go ? Language::go : Language::c;
}

class InliningSurvey {
 public:
  InliningSurvey(const Binary& binary, Criteria& criteria, Selection& selection)
      : binary_(binary),
        info_(*binary.parts().debug_info()),
        criteria_(criteria),
        selection_(selection) {}

  Result<> run() {
    std::set<std::size_t> units = index_selected();
    const bool has_unmatched = std::ranges::count(criteria_.pattern_matched(), false) != 0;
    if (has_unmatched || (!units.empty() && info_.size() <= kLargestFullScan)) {
      for (std::size_t unit = 0; unit < info_.unit_count(); ++unit) units.insert(unit);
    }
    std::size_t done = 0;
    for (const std::size_t unit : units) {
      UTRACE_TRY(report_progress(binary_.parts(), "reading DWARF", done++, units.size()));
      if (const auto root = info_.unit(unit)) scan(*root);
    }
    report_unreachable();
    if (!units.empty() && units.size() < info_.unit_count()) {
      selection_.notes.push_back(fmt::format(
          "the DWARF of {} is large, so inlined copies were looked for only in the matched "
          "functions' own units",
          binary_.name()));
    }
    return {};
  }

 private:
  // Gives the units that the selected functions are in.
  std::set<std::size_t> index_selected() {
    std::set<std::size_t> units;
    for (Selected& selected : selection_.functions) {
      const Function& function = selected.function;
      const auto die = binary_.parts().die_at(function.code.start, function.symbol);
      if (!die) continue;
      selected_.emplace(source_identity(*die), &selected);
      for (const std::size_t unit : info_.units_around(function.code.start)) units.insert(unit);
    }
    return units;
  }

  // Null for a function of no interest.
  InlinedFunction* consider(Dwarf_Die origin, Language language) {
    std::string identity = source_identity(origin);
    const auto [first, last] = selected_.equal_range(identity);
    for (auto next = first; next != last; ++next) next->second->undercounted = true;
    const std::string_view symbol = linkage_name(origin);
    if (first == last && !symbol.empty() && !criteria_.may_include(symbol)) return nullptr;
    return &inlined_
                .try_emplace(std::move(identity),
                             InlinedFunction{origin, language, {}, first != last})
                .first->second;
  }

  void scan(Dwarf_Die unit) {
    const Language language = language_of_unit(unit);
    std::unordered_map<void*, InlinedFunction*> seen;
    for_each_inlined_copy(unit, binary_.parts().file, [&](const InlinedCopy& copy) {
      const auto [known, is_new] = seen.try_emplace(copy.origin.addr);
      if (is_new) known->second = consider(copy.origin, language);
      if (known->second && known->second->holders.size() < kMostHoldersKept) {
        known->second->holders.insert(copy.holder);
      }
    });
  }

  bool is_wanted(Dwarf_Die origin, const Name& name) {
    // Such as the checking wrapper that a C library's header puts around its memcpy.
    if (dwarf_hasattr_integrate(&origin, DW_AT_artificial) != 0) return false;
    const std::string_view symbol = linkage_name(origin);
    const Applicant applicant{
        {.name = name.text, .symbol = symbol, .is_async_body = is_async_body(origin)},
        [&](OwnCode& own) { return own.contains_inlined(origin, symbol, name); },
        [&] { return info_.declaration(origin).file; }};
    return criteria_.includes(applicant) && !criteria_.excludes(applicant);
  }

  // Those that have no code of their own, by name: a generic function may have many instances.
  std::map<std::string, std::set<VirtualAddress>> wanted_holders() {
    std::vector<Dwarf_Die> unmangled;
    for (const auto& [identity, function] : inlined_) {
      if (!function.is_selected && linkage_name(function.origin).empty()) {
        unmangled.push_back(first_declaration(function.origin));
      }
    }
    std::vector<std::string> qualified = qualified_names(unmangled);
    auto next_qualified = qualified.begin();
    std::map<std::string, std::set<VirtualAddress>> holders;
    for (const auto& [identity, function] : inlined_) {
      if (function.is_selected) continue;
      const std::string_view symbol = linkage_name(function.origin);
      const Name name =
          symbol.empty() ? Name{std::move(*next_qualified++), function.language} : demangle(symbol);
      if (is_wanted(function.origin, name)) {
        holders[name.text].insert(function.holders.begin(), function.holders.end());
      }
    }
    return holders;
  }

  void report_unreachable() {
    auto holders = wanted_holders();
    // Another instance or overload has code, and a result would show them under one name.
    for (Selected& selected : selection_.functions) {
      selected.undercounted |= holders.contains(selected.function.name);
    }
    for (const Selected& selected : selection_.functions) holders.erase(selected.function.name);
    for (const auto& [name, addresses] : holders) {
      std::vector<std::string> callers;
      for (const VirtualAddress address : addresses) {
        const auto symbols = binary_.parts().symbols().at(address);
        if (symbols.empty()) continue;
        std::string caller = demangle(symbols[0].name, symbols[0].is_go).text;
        if (!is_one_of(caller, callers)) callers.push_back(std::move(caller));
      }
      const std::string advice = callers.empty() ? "its callers" : first_few(callers);
      selection_.unreachable.push_back({name, "inlined everywhere; trace " + advice + " instead"});
    }
  }

  const Binary& binary_;
  DebugInfo& info_;
  Criteria& criteria_;
  Selection& selection_;
  std::unordered_multimap<std::string, Selected*> selected_;  // by source identity
  std::unordered_map<std::string, InlinedFunction> inlined_;  // likewise
};

// Without DWARF, Go's table still names the functions that it inlined.
void report_inlined_go(Binary::Parts& parts, Criteria& criteria, Selection& selection) {
  const GoLineTable& table = *parts.go->lines;
  std::unordered_set<std::string_view> known;
  for (std::size_t index = 0; index < table.size(); ++index) known.insert(table.entry(index).name);
  for (const std::string_view name : table.names()) {
    if (name.empty() || !criteria.may_include(name) || !known.insert(name).second) continue;
    const Applicant applicant{{.name = name},
                              [&](OwnCode&) { return parts.go->owns(name); },
                              [] { return std::string(); }};
    if (criteria.includes(applicant) && !criteria.excludes(applicant)) {
      selection.unreachable.push_back(
          {std::string(name), "inlined everywhere; trace its callers instead"});
    }
  }
}

}  // namespace

Result<> account_for_inlining(const Binary& binary, Criteria& criteria, Selection& selection) {
  Binary::Parts& parts = binary.parts();
  if (parts.debug_info()) return InliningSurvey(binary, criteria, selection).run();
  if (parts.go && parts.go->lines) report_inlined_go(parts, criteria, selection);
  return {};
}

}  // namespace utrace::symbolizer
