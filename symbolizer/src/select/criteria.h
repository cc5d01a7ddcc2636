#pragma once

#include <optional>

#include "select/own_code.h"
#include "select/source_paths.h"
#include "symbolizer/selection.h"

namespace utrace::symbolizer {

// A function to decide on. The two questions that cost DWARF are asked only where they matter.
struct Applicant {
  Candidate candidate;
  std::function<bool(OwnCode&)> is_own;
  std::function<std::string()> source_file;
  bool is_async_fn = false;  // it is a closure only to the compiler
};

// Applies a Query to one function at a time, be it a symbol or an inlined copy.
class Criteria {
 public:
  // Without patterns, `any_code` selects everything in place of the own code.
  Criteria(Binary::Parts& parts, const Query& query, bool any_code);

  bool may_include(std::string_view symbol) const;
  struct Inclusion {
    bool named_exactly = false;
  };
  // By -F and -L.
  std::optional<Inclusion> includes(const Applicant& applicant);
  // By -N.
  bool excludes(const Applicant& applicant);

  const Query& query() const { return query_; }
  const std::vector<bool>& pattern_matched() const { return pattern_matched_; }
  // Null until some decision needed it.
  const OwnCode* own_code() const { return own_code_ ? &*own_code_ : nullptr; }

 private:
  bool is_own(const Applicant& applicant);
  std::vector<std::size_t> matching(const Patterns& patterns, const Applicant& applicant);

  Binary::Parts& parts_;
  const Query& query_;
  const bool any_code_;
  const SourceFilter sources_;
  std::optional<OwnCode> own_code_;
  std::vector<bool> pattern_matched_;
};

// Tells OpenOptions::progress, and fails where that cancels.
Result<> report_progress(const Binary::Parts& parts, std::string_view doing, std::size_t done,
                         std::size_t total);

}  // namespace utrace::symbolizer
