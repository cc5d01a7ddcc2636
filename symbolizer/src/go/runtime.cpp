#include "go/runtime.h"

#include <dwarf.h>

#include "dwarf/dies.h"

namespace utrace::symbolizer {
namespace {

constexpr int kFirstReleaseWithRegisterAbi = 17;

// 1.23 put syscallbp ahead of goid, and 1.25 took ret out of the saved context.
std::optional<std::uint32_t> goid_offset_by_release(int release) {
  if (release < kFirstReleaseWithRegisterAbi || release > 26) return std::nullopt;
  return release == 23 || release == 24 ? 160 : 152;
}

std::optional<Dwarf_Die> child_named(Dwarf_Die parent, int tag, std::string_view name) {
  Dwarf_Die child;
  for (int status = dwarf_child(&parent, &child); status == 0;
       status = dwarf_siblingof(&child, &child)) {
    if (dwarf_tag(&child) == tag && text_of(child, DW_AT_name) == name) return child;
  }
  return std::nullopt;
}

std::optional<std::uint32_t> goid_offset_by_dwarf(DebugInfo& debug_info) {
  // The linker puts all types in a last unit of this name.
  for (std::size_t index = debug_info.unit_count(); index-- > 0;) {
    const auto unit = debug_info.unit(index);
    if (!unit || text_of(*unit, DW_AT_name) != "runtime") continue;
    const auto goroutine = child_named(*unit, DW_TAG_structure_type, "runtime.g");
    const auto id = goroutine ? child_named(*goroutine, DW_TAG_member, "goid") : std::nullopt;
    if (id) return number_of(*id, DW_AT_data_member_location);
  }
  return std::nullopt;
}

}  // namespace

GoRuntime describe_go_runtime(const GoProgram& program, DebugInfo* debug_info) {
  const int release = program.release();
  const auto measured = debug_info ? goid_offset_by_dwarf(*debug_info) : std::nullopt;
  return {.version = std::string(program.version),
          .register_abi = release >= kFirstReleaseWithRegisterAbi || program.lines.has_value(),
          .goid_offset = measured ? measured : goid_offset_by_release(release)};
}

}  // namespace utrace::symbolizer
