#include "base/file.h"

#include <array>

namespace utrace {

Result<Fd> open_file(const std::string& path, int flags, mode_t mode) {
  Fd fd(::open(path.c_str(), flags | O_CLOEXEC, mode));
  if (!fd) return fail_errno("cannot open {}", path);
  return fd;
}

Result<std::string> read_file(const std::string& path, std::size_t limit) {
  const Fd fd = UTRACE_TRY(open_file(path));
  std::string text;
  std::array<char, 16384> chunk;
  while (text.size() <= limit) {
    const ssize_t count = ::read(fd.get(), chunk.data(), chunk.size());
    if (count == 0) return text;
    if (count > 0) {
      text.append(chunk.data(), count);
    } else if (errno != EINTR) {
      return fail_errno("cannot read {}", path);
    }
  }
  return fail("{} is larger than the limit of {} bytes", path, limit);
}

Result<> write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(fd, bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (errno != EINTR) {
      return fail_errno("cannot write");
    }
  }
  return {};
}

std::string path_of(const Fd& fd) { return fmt::format("/proc/self/fd/{}", fd.get()); }

}  // namespace utrace
