// libdw finds an entry's end by decoding its abbreviation anew, attribute by attribute, which is
// most of the time of a walk. This works out each abbreviation's size once, and leaves the reading
// of attributes to libdw.

#include "dwarf/walk.h"

#include <dwarf.h>

#include <memory>
#include <utility>

#include "cursor.h"

namespace utrace::symbolizer {
namespace {

constexpr std::size_t kDeepestEntry = 2048;
constexpr std::size_t kMostAbbreviations = 1 << 18;
constexpr std::size_t kMostAttributes = 256;

// What the entries of one abbreviation share.
struct EntryShape {
  Dwarf_Abbrev* abbreviation = nullptr;
  int tag = 0;
  bool has_children = false;
  // Attributes of fixed size, and then one whose form has no fixed size.
  struct Stretch {
    std::uint32_t fixed_bytes;
    std::uint32_t form;
  };
  std::vector<Stretch> stretches;
  std::uint32_t last_bytes = 0;
};

// From the header of the entry's unit to its end; empty where that is outside the section.
Bytes unit_around(Dwarf_Die die) {
  auto* start = static_cast<std::uint8_t*>(die.addr) - dwarf_cuoffset(&die);
  Cursor header(Bytes(start, dwarf_cuoffset(&die)));
  std::uint64_t length = header.read<std::uint32_t>();
  if (length == DWARF3_LENGTH_64_BIT) length = header.read<std::uint64_t>();
  if (length > std::uint64_t{1} << 40) return {};
  const Bytes unit(start, header.position() + length);
  Dwarf_Die last;
  const bool fits = dwarf_die_addr_die(dwarf_cu_getdwarf(die.cu), start + unit.size() - 1, &last);
  return fits && last.cu == die.cu ? unit : Bytes();
}

// Steps over a unit's entries in the order in which they are stored.
class EntryStepper {
 public:
  explicit EntryStepper(Dwarf_Die first)
      : unit_(first.cu), bytes_(unit_around(first)), cursor_(bytes_, dwarf_cuoffset(&first)) {
    dwarf_cu_info(unit_, &version_, nullptr, nullptr, nullptr, nullptr, &address_size_,
                  &offset_size_);
  }

  bool at_end() const { return cursor_.at_end(); }

  // Passes the zero that ends a list of children, if that comes next.
  bool leave_list() {
    if (bytes_[cursor_.position()] != 0) return false;
    cursor_.skip(1);
    return true;
  }

  // Passes one entry, but not its children. Null where it is corrupt.
  const EntryShape* step(Dwarf_Die& die) {
    if (at_end()) return nullptr;
    die = {.addr = const_cast<std::uint8_t*>(&bytes_[cursor_.position()]), .cu = unit_};
    const std::uint64_t code = cursor_.varint();
    if (code >= kMostAbbreviations || !cursor_.ok()) return nullptr;
    if (code >= shapes_.size()) shapes_.resize(code + 1);
    if (!shapes_[code] && !(shapes_[code] = shape_of(die))) return nullptr;
    const EntryShape& shape = *shapes_[code];
    die.abbrev = shape.abbreviation;
    for (const auto [fixed_bytes, form] : shape.stretches) {
      cursor_.skip(fixed_bytes);
      if (!skip_value(form)) return nullptr;
    }
    cursor_.skip(shape.last_bytes);
    return cursor_.ok() ? &shape : nullptr;
  }

 private:
  std::unique_ptr<EntryShape> shape_of(Dwarf_Die die) const {
    auto shape = std::make_unique<EntryShape>();
    shape->tag = dwarf_tag(&die);
    if (shape->tag <= 0) return nullptr;
    shape->abbreviation = die.abbrev;
    shape->has_children = dwarf_haschildren(&die) > 0;
    unsigned form = 0;
    for (std::size_t index = 0;
         dwarf_getabbrevattr(die.abbrev, index, nullptr, &form, nullptr) == 0; ++index) {
      if (index == kMostAttributes) return nullptr;
      if (const auto size = fixed_size(form)) {
        shape->last_bytes += *size;
      } else {
        shape->stretches.push_back({std::exchange(shape->last_bytes, 0), form});
      }
    }
    return shape;
  }

  // clang-format off
  std::optional<std::uint32_t> fixed_size(std::uint64_t form) const {
    switch (form) {
      case DW_FORM_flag_present: case DW_FORM_implicit_const:
        return 0;
      case DW_FORM_data1: case DW_FORM_ref1: case DW_FORM_strx1: case DW_FORM_addrx1:
      case DW_FORM_flag:
        return 1;
      case DW_FORM_data2: case DW_FORM_ref2: case DW_FORM_strx2: case DW_FORM_addrx2:
        return 2;
      case DW_FORM_strx3: case DW_FORM_addrx3:
        return 3;
      case DW_FORM_data4: case DW_FORM_ref4: case DW_FORM_strx4: case DW_FORM_addrx4:
      case DW_FORM_ref_sup4:
        return 4;
      case DW_FORM_data8: case DW_FORM_ref8: case DW_FORM_ref_sig8: case DW_FORM_ref_sup8:
        return 8;
      case DW_FORM_data16:
        return 16;
      case DW_FORM_addr:
        return address_size_;
      case DW_FORM_ref_addr:
        return version_ == 2 ? address_size_ : offset_size_;
      case DW_FORM_sec_offset: case DW_FORM_strp: case DW_FORM_line_strp: case DW_FORM_strp_sup:
      case DW_FORM_GNU_ref_alt: case DW_FORM_GNU_strp_alt:
        return offset_size_;
      default:
        return std::nullopt;
    }
  }

  // False for a form that is not known.
  bool skip_value(std::uint64_t form) {
    if (form == DW_FORM_indirect) form = cursor_.varint();
    switch (form) {
      case DW_FORM_udata: case DW_FORM_sdata: case DW_FORM_ref_udata: case DW_FORM_strx:
      case DW_FORM_addrx: case DW_FORM_loclistx: case DW_FORM_rnglistx:
      case DW_FORM_GNU_addr_index: case DW_FORM_GNU_str_index:
        cursor_.varint(); return true;
      case DW_FORM_string: cursor_.string(); return true;
      case DW_FORM_exprloc: case DW_FORM_block: cursor_.skip(cursor_.varint()); return true;
      case DW_FORM_block1: cursor_.skip(cursor_.read<std::uint8_t>()); return true;
      case DW_FORM_block2: cursor_.skip(cursor_.read<std::uint16_t>()); return true;
      case DW_FORM_block4: cursor_.skip(cursor_.read<std::uint32_t>()); return true;
      default:
        cursor_.skip(fixed_size(form).value_or(0));
        return fixed_size(form).has_value();
    }
  }
  // clang-format on

  Dwarf_CU* unit_;
  Bytes bytes_;
  Cursor cursor_;
  Dwarf_Half version_ = 0;
  std::uint8_t address_size_ = 0;
  std::uint8_t offset_size_ = 0;
  std::vector<std::unique_ptr<EntryShape>> shapes_;  // by abbreviation code
};

}  // namespace

bool walk_below(Dwarf_Die root, const DieVisitor& visit) {
  EntryStepper entries(root);
  Dwarf_Die die;
  const EntryShape* shape = entries.step(die);
  if (shape == nullptr || !shape->has_children) return shape != nullptr;
  std::vector<Dwarf_Die> parents;
  std::size_t unwanted_levels = 0;
  while (!entries.at_end()) {
    if (entries.leave_list()) {
      if (unwanted_levels != 0) {
        --unwanted_levels;
      } else if (parents.empty()) {
        break;
      } else {
        parents.pop_back();
      }
      continue;
    }
    shape = entries.step(die);
    if (shape == nullptr || parents.size() > kDeepestEntry) return false;
    const bool wants_children = unwanted_levels == 0 && visit(die, shape->tag, parents);
    if (!shape->has_children) continue;
    if (wants_children) {
      parents.push_back(die);
    } else {
      ++unwanted_levels;
    }
  }
  return true;
}

}  // namespace utrace::symbolizer
