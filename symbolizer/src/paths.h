#pragma once

// Paths as text: they may come from another machine, so none of this looks at a file system.

#include <string>
#include <string_view>

namespace utrace::symbolizer {

// `path` alone where it is absolute.
std::string join_path(std::string_view folder, std::string_view path);
// Without "." and, where it can be, without "..".
std::string normal_path(std::string_view path);
// "." where `path` names no folder.
std::string_view folder_of(std::string_view path);
std::string_view file_name_of(std::string_view path);

}  // namespace utrace::symbolizer
