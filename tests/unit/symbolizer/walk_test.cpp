// The C library's debug package is the subject.

#include "dwarf/walk.h"

#include <gmock/gmock.h>

#include <tuple>

#include "parts.h"
#include "types/die.h"

namespace utrace::symbolizer {
namespace {

using Visited = std::vector<std::tuple<const void*, int, std::size_t>>;  // entry, tag and depth

bool is_entered(int tag) { return tag != DW_TAG_structure_type; }

void visit_by_libdw(types::Die parent, std::size_t depth, Visited& visited) {
  for (const types::Die& child : parent.children()) {
    visited.emplace_back(child.id(), child.tag(), depth);
    if (is_entered(child.tag())) visit_by_libdw(child, depth + 1, visited);
  }
}

Visited walked(Dwarf_Die root) {
  Visited visited;
  EXPECT_TRUE(walk_below(root, [&](Dwarf_Die& die, int tag, std::span<Dwarf_Die> parents) {
    visited.emplace_back(die.addr, tag, parents.size());
    return is_entered(tag);
  }));
  return visited;
}

TEST(Walk, VisitsWhatLibdwDoes) {
  const Binary binary = Binary::open("/usr/lib/x86_64-linux-gnu/libc.so.6").value();
  DebugInfo* info = binary.parts().debug_info();
  ASSERT_NE(info, nullptr);
  std::size_t entries = 0;
  for (std::size_t index = 0; index < info->unit_count(); index += 7) {
    const types::Die unit(info->unit(index).value());
    std::vector<types::Die> roots = unit.children(DW_TAG_subprogram);
    roots.push_back(unit);
    for (const types::Die& root : roots) {
      Visited expected;
      visit_by_libdw(root, 0, expected);
      ASSERT_EQ(walked(root.raw()), expected);
      entries += expected.size();
    }
  }
  EXPECT_GT(entries, 10'000);
}

}  // namespace
}  // namespace utrace::symbolizer
