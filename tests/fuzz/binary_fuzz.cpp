// Reads any bytes as a program with its DWARF, and asks what a trace would.

#include <sys/mman.h>

#include <cstdlib>

#include "base/file.h"
#include "cursor.h"
#include "symbolizer/selection.h"

using namespace utrace;
using namespace utrace::symbolizer;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const Fd file(memfd_create("binary", MFD_CLOEXEC));
  if (!write_all(file.get(), as_text({data, size}))) std::abort();
  const auto binary = Binary::open(path_of(file));
  if (!binary) return 0;
  binary->go_runtime();
  binary->uses_symbol("free");
  for (const Query& query :
       {Query(), Query{.include = Patterns::create({"*", "absent"}).value()}}) {
    const Selection selection = select_functions(*binary, query).value();
    for (const Selected& selected : selection.functions) {
      const VirtualAddress end = selected.function.code.end();
      binary->declaration(selected.function);
      binary->source_line(end);
      binary->function_around(end);
      binary->slot_at(end);
    }
    why_functions_are_missing(*binary, query);
  }
  return 0;
}
