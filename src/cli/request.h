#pragma once

// The options that all views share, and the checks that span several of them.

#include "cli/feature.h"
#include "cli/parser.h"

namespace utrace::cli {

class CommonOptions {
 public:
  CommonOptions(Request& request, Input input) : request_(request), input_(input) {}

  void add_to(Options& options);
  // Before the view and the stages prepare.
  Result<> settle(const Parsed& parsed);
  // After them, when it is known where the result goes.
  Result<> settle_output();

 private:
  bool traces() const { return input_ == Input::calls || input_ == Input::events; }
  Result<> check_source(const Parsed& parsed) const;

  Request& request_;
  Input input_;
  std::string output_path_;
  std::string color_ = "auto";
};

// Whether both paths name one file that exists.
bool same_file(const std::string& first, const std::string& second);

}  // namespace utrace::cli
