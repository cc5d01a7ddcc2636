#pragma once

#include <functional>
#include <memory>

#include "plan/code/instruction_set.h"
#include "symbolizer/arm64.h"

namespace utrace::plan {

// What reading code and switches' tables needs of a file, beyond its CodeMap. See
// symbolizer/arm64.h.
struct Arm64Tables {
  // The first address above this one that some code names. A table ends there at the latest.
  std::function<std::optional<VirtualAddress>(VirtualAddress)> next_named;
  std::function<std::optional<VirtualAddress>(VirtualAddress)> pointer_at;
  // Whether the code there is exempt from `exclude_bare_returns`. None is, if this is empty.
  std::function<bool(VirtualAddress)> allows_bare_returns;
  bool has_go = false;
};

// `binary` must outlive the result.
Arm64Tables arm64_tables_of(const symbolizer::Binary& binary, bool processor_lacks_bti);

std::shared_ptr<const InstructionSet> arm64_instructions(Arm64Tables tables);

}  // namespace utrace::plan
