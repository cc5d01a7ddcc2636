#pragma once

#include <fcntl.h>

#include <string>
#include <string_view>

#include "base/handle.h"
#include "base/result.h"

namespace utrace {

// Always adds O_CLOEXEC.
Result<Fd> open_file(const std::string& path, int flags = O_RDONLY, mode_t mode = 0);

// Reads to the end, so it suits /proc and pipes. Refuses more than `limit` bytes.
Result<std::string> read_file(const std::string& path, std::size_t limit = 64 << 20);

Result<> write_all(int fd, std::string_view bytes);

// A path that names the very file that `fd` has open, even once that is deleted or replaced.
std::string path_of(const Fd& fd);

}  // namespace utrace
