// Reads a pattern and a name, one a line, and matches them in every mode.

#include <cstdlib>

#include "cursor.h"
#include "select/near_names.h"
#include "symbolizer/pattern.h"
#include "text.h"

using namespace utrace::symbolizer;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const auto lines = split(as_text({data, size}), '\n');
  const std::string pattern(lines.front());
  if (pattern.starts_with('@')) return 0;  // it would name a file
  for (const MatchMode mode : {MatchMode::automatic, MatchMode::glob, MatchMode::regex}) {
    const auto patterns = Patterns::create({pattern}, mode);
    if (!patterns) continue;
    patterns->matches({.name = lines.back(), .symbol = lines.back(), .version = "@@V1"});
    patterns->may_match_symbol(lines.back());
    // A name that is pasted as a pattern finds itself.
    if (!patterns->matches(patterns->text(0))) std::abort();
  }
  NameRater(pattern).distance(lines.back());
  return 0;
}
