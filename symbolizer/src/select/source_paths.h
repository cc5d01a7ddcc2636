#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace utrace::symbolizer {

// Whether `file` lies in a toolchain's, the system's or a package registry's folder. `main_file`,
// which may be empty, holds the program's main function: its own package is never foreign.
bool is_foreign_source(std::string_view file, std::string_view main_file);

// The files, folders and globs of -L. A relative one may start at any folder of a file's path.
class SourceFilter {
 public:
  explicit SourceFilter(const std::vector<std::string>& paths);
  bool empty() const { return globs_.empty(); }
  bool accepts(const std::string& file) const;

 private:
  std::vector<std::string> globs_;
};

}  // namespace utrace::symbolizer
