#include "plan/search/address_search.h"

#include <charconv>

#include "symbolizer/instruction.h"
#include "symbolizer/machine.h"
#include "symbolizer/unwind.h"

namespace utrace::plan {

std::optional<symbolizer::VirtualAddress> address_in(std::string_view pattern) {
  if (!pattern.starts_with("0x")) return std::nullopt;
  std::uint64_t address = 0;
  const auto [end, error] = std::from_chars(pattern.begin() + 2, pattern.end(), address, 16);
  if (error != std::errc() || end != pattern.end()) return std::nullopt;
  return symbolizer::VirtualAddress{address};
}

Result<symbolizer::Function> function_at(const symbolizer::Binary& binary,
                                         symbolizer::VirtualAddress address) {
  const std::string name = fmt::format("{:#x}", raw(address));
  const auto code = binary.code_around(address);
  if (!code) {
    return fail(
        "neither a symbol nor the unwind table of {} has a function at {}; give an address of the "
        "file, as objdump and `utrace backtrace` show it, and not one of the process",
        binary.name(), name);
  }
  if (code->start != address)
    return fail("{} is within a function of {}; it begins at {:#x}", name, binary.name(),
                raw(code->start));
  auto named = binary.function_around(address);
  if (named && named->code.start == address) {
    named->aliases.push_back(name);
    return std::move(*named);
  }
  // The cold part of a function has an entry in the table too, but begins with its frame in place.
  const auto row = symbolizer::UnwindTables(binary).row_at(address);
  const int pushed_by_call = machine_of(binary) == symbolizer::Machine::arm64 ? 0 : 8;
  const bool is_called =
      row && row->kind == symbolizer::UnwindRow::Kind::called &&
      row->frame_address.expression.empty() &&
      row->frame_address.base == static_cast<unsigned>(symbolizer::Register::rsp) &&
      row->frame_address.offset == pushed_by_call;
  if (named || !is_called)
    return fail("{} in {} is not the start of a function: by the unwind table, nothing calls it",
                name, binary.name());
  return symbolizer::Function{.name = name, .code = *code};
}

}  // namespace utrace::plan
