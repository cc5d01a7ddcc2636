#include "dwarf/debug_info.h"

#include <dwarf.h>

#include <algorithm>

#include "dwarf/dies.h"
#include "paths.h"

namespace utrace::symbolizer {
namespace {

std::string path_in_unit(Dwarf_Die unit, const char* file) {
  if (file == nullptr) return {};
  Dwarf_Attribute found;
  const char* folder = dwarf_formstring(dwarf_attr_integrate(&unit, DW_AT_comp_dir, &found));
  // libdw has already put a relative build folder ahead of the files that lie directly in it.
  if (folder == nullptr || std::string_view(file).starts_with(std::string(folder) + '/')) {
    return normal_path(file);
  }
  return normal_path(join_path(folder, file));
}

}  // namespace

std::unique_ptr<DebugInfo> DebugInfo::open(const ElfFile& file) {
  std::unique_ptr<DebugInfo> info(new DebugInfo(file));
  info->dwarf_.reset(dwarf_begin_elf(file.handle(), DWARF_C_READ, nullptr));
  if (!info->dwarf_) return nullptr;
  Dwarf_Die die;
  std::uint8_t type = 0;
  for (Dwarf_CU* unit = nullptr;
       dwarf_get_units(info->dwarf_.get(), unit, &unit, nullptr, &type, &die, nullptr) == 0;) {
    if (type == DW_UT_compile || type == DW_UT_skeleton) info->units_.push_back({die});
  }
  return info->units_.empty() ? nullptr : std::move(info);
}

std::optional<Dwarf_Die> DebugInfo::unit(std::size_t index) { return units_[index].die; }

// .debug_aranges would be quicker, but clang writes none and nothing says when it is complete.
void DebugInfo::index_ranges() {
  auto& ranges = ranges_.emplace();
  for (std::size_t index = 0; index < units_.size(); ++index) {
    for (const CodeRange& code : ranges_of(units_[index].die)) {
      if (program_.is_code(code.start)) ranges.push_back({code, {}, index});
    }
  }
  std::ranges::stable_sort(ranges, {}, [](const UnitRange& range) { return range.code.start; });
  VirtualAddress reach{};
  for (UnitRange& range : ranges) range.reach = reach = std::max(reach, range.code.end());
}

std::vector<std::size_t> DebugInfo::units_around(VirtualAddress address) {
  if (!ranges_) index_ranges();
  auto next = std::ranges::upper_bound(*ranges_, address, {},
                                       [](const UnitRange& range) { return range.code.start; });
  std::vector<std::size_t> units;
  while (next != ranges_->begin() && (--next)->reach > address) {
    if (next->code.contains(address)) units.push_back(next->unit);
  }
  std::ranges::sort(units);
  return units;
}

const std::vector<DebugInfo::Entry>& DebugInfo::functions_of(std::size_t index) {
  if (units_[index].functions) return *units_[index].functions;
  auto& functions = units_[index].functions.emplace();
  const auto root = unit(index);
  if (!root) return functions;
  walk_unit(*root, [&](Dwarf_Die& die, int tag, auto) {
    if (tag == DW_TAG_subprogram) {
      for (const CodeRange& code : ranges_of(die)) functions.push_back({code.start, die});
    }
    return tag != DW_TAG_inlined_subroutine && tag != DW_TAG_enumeration_type;
  });
  std::ranges::stable_sort(functions, {}, &Entry::address);
  return functions;
}

std::vector<Dwarf_Die> DebugInfo::functions_at(VirtualAddress entry) {
  std::vector<Dwarf_Die> found;
  for (const std::size_t index : units_around(entry)) {
    const auto& functions = functions_of(index);
    for (auto next = std::ranges::lower_bound(functions, entry, {}, &Entry::address);
         next != functions.end() && next->address == entry; ++next) {
      found.push_back(next->die);
    }
    // Every unit that uses an inline function claims its one copy, and the first will do.
    if (!found.empty()) break;
  }
  return found;
}

// dwarf_decl_file takes DWARF 5's file 0, the unit's own, for "none".
SourceLine DebugInfo::declaration(Dwarf_Die function) {
  Dwarf_Attribute attribute;
  Dwarf_Word index = 0;
  Dwarf_Die unit;
  Dwarf_Half version = 0;
  Dwarf_Files* files = nullptr;
  if (dwarf_formudata(dwarf_attr_integrate(&function, DW_AT_decl_file, &attribute), &index) != 0 ||
      !dwarf_cu_die(attribute.cu, &unit, &version, nullptr, nullptr, nullptr, nullptr, nullptr) ||
      (index == 0 && version < 5) || dwarf_getsrcfiles(&unit, &files, nullptr) != 0) {
    return {};
  }
  Dwarf_Word line = 0;
  dwarf_formudata(dwarf_attr_integrate(&function, DW_AT_decl_line, &attribute), &line);
  return {path_in_unit(unit, dwarf_filesrc(files, index, nullptr, nullptr)),
          static_cast<std::uint32_t>(line)};
}

SourceLine DebugInfo::source_line(VirtualAddress address) {
  for (const std::size_t index : units_around(address)) {
    Dwarf_Line* row = dwarf_getsrc_die(&units_[index].die, raw(address));
    int line = 0;
    if (row == nullptr || dwarf_lineno(row, &line) != 0) continue;
    return {path_in_unit(units_[index].die, dwarf_linesrc(row, nullptr, nullptr)),
            static_cast<std::uint32_t>(line)};
  }
  return {};
}

}  // namespace utrace::symbolizer
