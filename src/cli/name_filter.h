#pragma once

#include <string>
#include <vector>

#include "cli/feature.h"
#include "symbolizer/pattern.h"

namespace utrace::cli {

// Patterns over the functions of a source, read as --match says. Copies are cheap.
class NameFilter {
 public:
  NameFilter() = default;
  // `option` is for messages: "-G".
  static Result<NameFilter> create(std::string option, const std::vector<std::string>& patterns,
                                   const Request& request);

  bool empty() const { return patterns_.empty(); }
  // By the function's name or one of its aliases.
  bool operator()(const trace::FunctionInfo& function) const { return !matching(function).empty(); }
  // One note for each pattern that matches none of the catalog's functions.
  std::vector<std::string> unmatched_notes(const trace::Catalog& catalog) const;

 private:
  std::vector<std::size_t> matching(const trace::FunctionInfo& function) const;

  std::string option_;
  symbolizer::Patterns patterns_;
};

// Passes everything to `next`, and gives `note` the filters' unmatched_notes once functions are
// known.
CallSinkPtr with_unmatched_notes(CallSinkPtr next, std::vector<NameFilter> filters,
                                 const trace::Catalog& catalog,
                                 std::function<void(std::string_view)> note);

}  // namespace utrace::cli
