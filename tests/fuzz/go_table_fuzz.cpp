// Reads any bytes as Go's table of functions and lines.

#include <cstdlib>

#include "go/line_table.h"

using namespace utrace::symbolizer;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const auto table = GoLineTable::parse({data, size}, VirtualAddress{0x401000});
  if (!table) return 0;
  table->names();
  for (std::size_t index = 0; index < table->size(); ++index) {
    const CodeRange code = table->entry(index).code;
    table->source_line(code.start + code.size / 2);
    if (table->index_around(code.start).value_or(0) >= table->size()) std::abort();
  }
  return 0;
}
