#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace utrace::symbolizer {

// Rates names by how likely it is that a pattern which matched nothing was meant for them.
class NameRater {
 public:
  explicit NameRater(std::string_view pattern);
  // Lower is nearer; nothing for a name that is no near miss.
  std::optional<std::size_t> distance(std::string_view name) const;

 private:
  std::string wanted_;  // in lower case, without wildcards and parameters
  bool is_prefix_ = false;
  bool is_suffix_ = false;
};

}  // namespace utrace::symbolizer
