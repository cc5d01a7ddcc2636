#pragma once

// Chooses functions from one file by name, by source file and by whose code they are.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "symbolizer/future.h"
#include "symbolizer/inlines.h"
#include "symbolizer/pattern.h"

namespace utrace::symbolizer {

struct Query {
  Patterns include;  // none: the program's own functions
  Patterns exclude;
  std::vector<std::string> source_paths;  // files, folders or globs; none: any
  // Reads a pointer in the running program, as an address of this file: that tells which body an
  // ifunc chose. Without it, every body that the ifunc may choose is selected.
  std::function<std::optional<VirtualAddress>(VirtualAddress)> read_pointer;
  FutureDetail futures = FutureDetail::none;
  // Gives inlined copies in Selection::inlined, where else they make a function `undercounted` or
  // `unreachable`. That reads all of the DWARF. Go's copies are never given.
  bool inlined_copies = false;
};

struct Selected {
  Function function;
  bool named_exactly = false;  // by a pattern without a wildcard
  bool undercounted = false;   // some calls run a copy that was inlined elsewhere
};

// A function that matches, and has no code of its own to show for it.
struct Unreachable {
  std::string name;
  std::string reason;
};

struct Selection {
  std::vector<Selected> functions;  // by address, each body once
  std::vector<Unreachable> unreachable;
  std::vector<bool> pattern_matched;  // for each of Query::include, whatever was then excluded
  std::vector<std::string> notes;     // what the user should know, each a line
  std::vector<InlinedFunction> inlined;
};

// Fails only where OpenOptions::progress cancels it.
Result<Selection> select_functions(const Binary& binary, const Query& query);

// The name with its parameters, where the symbol has them: a pattern for one overload.
std::string signature(const Function& function);

// For a search that found nothing.

// The few names that `pattern` was most likely meant for, the best first.
std::vector<std::string> near_names(const Binary& binary, std::string_view pattern);
std::vector<std::string> near_names(const std::vector<std::string>& names,
                                    std::string_view pattern);
// What the file lacks for the search, such as symbols, and the remedy; empty where it lacks
// nothing.
std::string why_functions_are_missing(const Binary& binary, const Query& query);
// Reads no DWARF, so it suits a look into many libraries.
bool has_matching_symbol(const Binary& binary, const Patterns& patterns);

}  // namespace utrace::symbolizer
