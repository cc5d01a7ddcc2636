// Demangles any bytes as a symbol, and takes the name apart.

#include <cstdlib>

#include "cursor.h"
#include "names/name.h"
#include "names/spellings.h"

using namespace utrace::symbolizer;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view symbol = as_text({data, size});
  const Name name = demangle(symbol);
  if (name.text.size() > size + 64 * kLongestDemangledName) std::abort();
  cold_part_owner(symbol);
  cpp_parameters(symbol);
  home_crates(name.text, symbol);
  spellings_of({.name = name.text, .symbol = symbol, .is_async_body = true});
  return 0;
}
