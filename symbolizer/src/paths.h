#pragma once

// Paths as text: they may come from another machine, so only real_path looks at a file system.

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
// Absolute and without symlinks; `path` itself where there is no such file.
std::string real_path(const std::string& path);

}  // namespace utrace::symbolizer
