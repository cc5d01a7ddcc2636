#include "select/source_paths.h"

#include <fnmatch.h>

#include <algorithm>
#include "paths.h"
#include "text.h"

namespace utrace::symbolizer {
namespace {

constexpr std::string_view kSystemFolders[] = {
    "/usr/include/",   "/usr/local/include/", "/usr/lib/",      "/usr/lib64/",
    "/usr/local/lib/", "/usr/share/",         "/usr/src/rustc", "/usr/local/go/",
    "/rustc/",         "/rust/deps/",         "/nix/store/",    "/opt/rh/"};
// These may be anywhere, such as in a home folder or a cross toolchain's.
constexpr std::string_view kToolFolders[] = {
    "/registry/src/", "/cargo/registry/",   "/git/checkouts/", "/lib/rustlib/",
    "/include/c++/",  "/lib/gcc/",          "/lib/clang/",     "/sysroot/usr/",
    "/libgcc/",       "/libstdc++-v3/",     "/compiler-rt/",   "/sysdeps/",
    "/pkg/mod/",      "/.conan/",           "/.conan2/",       "/vcpkg_installed/",
    "/vcpkg/",        "-linux-gnu/include/"};
// Copies of other people's packages inside a project, unless the project itself lies in one.
constexpr std::string_view kVendorFolders[] = {"/vendor/", "/_deps/"};

bool is_tool_source(const std::string& rooted, std::string_view file) {
  return starts_with_any(file, kSystemFolders) || contains_any(rooted, kToolFolders);
}

}  // namespace

bool is_foreign_source(std::string_view file, std::string_view main_file) {
  const std::string rooted = "/" + std::string(file);
  const std::string rooted_main = "/" + std::string(main_file);
  if (is_tool_source(rooted, file)) {
    // `cargo install` builds a program where the registry put it.
    const std::size_t sources = main_file.rfind("/src/");
    const std::string_view package =
        sources == kNowhere ? folder_of(main_file) : main_file.substr(0, sources);
    return !is_tool_source(rooted_main, main_file) || !consume(file, package) ||
           !file.starts_with('/');
  }
  return std::ranges::any_of(kVendorFolders, [&](std::string_view folder) {
    const std::size_t at = rooted.rfind(folder);
    return at != kNowhere && !rooted_main.starts_with(rooted.substr(0, at + folder.size()));
  });
}

SourceFilter::SourceFilter(const std::vector<std::string>& paths) {
  for (const std::string& given : paths) {
    for (const std::string& path : {normal_path(given), real_path(given)}) {
      if (path.empty()) continue;
      globs_.push_back(path == "/" ? "*" : path);
      if (!path.starts_with('/')) globs_.push_back("*/" + path);
    }
  }
}

bool SourceFilter::accepts(const std::string& file) const {
  return !file.empty() && std::ranges::any_of(globs_, [&](const std::string& glob) {
    return fnmatch(glob.c_str(), file.c_str(), FNM_LEADING_DIR) == 0;
  });
}

}  // namespace utrace::symbolizer
