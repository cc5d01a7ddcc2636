#include "dwarf/package.h"

#include "cursor.h"

namespace utrace::symbolizer {
namespace {

constexpr std::uint32_t kMostPackageColumns = 8;

// Version 2 is the GNU extension to DWARF 4. Null for a section of no use here.
const char* column_section(std::uint32_t kind, std::uint16_t version) {
  switch (kind) {
    case 1: return ".debug_info.dwo";
    case 3: return ".debug_abbrev.dwo";
    case 5: return version == 5 ? ".debug_loclists.dwo" : ".debug_loc.dwo";
    case 6: return ".debug_str_offsets.dwo";
    case 8: return version == 5 ? ".debug_rnglists.dwo" : nullptr;
    default: return nullptr;
  }
}

}  // namespace

Result<DwarfPackage> DwarfPackage::read(ElfFile file) {
  DwarfSections sections = UTRACE_TRY(DwarfSections::read(file));
  DwarfPackage package(std::move(file), std::move(sections));
  Cursor index(package.sections_[".debug_cu_index"]);
  package.version_ = index.read<std::uint32_t>();
  const std::uint64_t columns = index.read<std::uint32_t>();
  const std::uint64_t units = index.read<std::uint32_t>();
  const std::uint64_t slots = index.read<std::uint32_t>();
  Cursor ids(index.take(slots * 8));
  const Bytes rows = index.take(slots * 4);
  package.columns_ = index.take(columns * 4);
  package.offsets_ = index.take(units * columns * 4);
  package.sizes_ = index.take(units * columns * 4);
  if (!index.ok() || columns > kMostPackageColumns ||
      (package.version_ != 2 && package.version_ != 5)) {
    return fail("its index of units is corrupt");
  }
  for_each_record<std::uint32_t>(rows, [&](std::uint32_t row) {
    const auto id = ids.read<std::uint64_t>();
    if (row != 0) package.rows_[id] = row - 1;
  });
  return package;
}

std::vector<NamedBytes> DwarfPackage::unit(std::uint64_t id) const {
  const auto row = rows_.find(id);
  if (row == rows_.end()) return {};
  Cursor offsets(offsets_, row->second * columns_.size());
  Cursor sizes(sizes_, row->second * columns_.size());
  std::vector<NamedBytes> sections;
  for_each_record<std::uint32_t>(columns_, [&](std::uint32_t kind) {
    const auto offset = offsets.read<std::uint32_t>();
    const auto size = sizes.read<std::uint32_t>();
    if (const char* name = column_section(kind, version_)) {
      sections.push_back({name, slice(sections_[name], offset, size)});
    }
  });
  return sections;
}

}  // namespace utrace::symbolizer
