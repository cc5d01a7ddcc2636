#include "process/own_threads.h"

#include <fcntl.h>

#include <algorithm>
#include <system_error>

#include "base/handle.h"

namespace utrace::process {
namespace {
// The BPF programs, their maps and links, and the files of one small target take about 50.
constexpr rlim_t kLeastOpenFiles = 64;

// The kernel doubles the table of descriptors when it is full. With several threads that takes an
// RCU grace period, which is long enough for a held process to give up or a brake to come late.
void reserve_descriptors(rlim_t most) {
  constexpr rlim_t kReserved = 16384;
  const Fd any(open("/", O_PATH | O_CLOEXEC));
  const Fd last(fcntl(any.get(), F_DUPFD_CLOEXEC, static_cast<int>(std::min(most, kReserved) - 1)));
}

}  // namespace

Result<std::thread> start_thread(std::function<void()> work) {
  try {
    return std::thread(std::move(work));
  } catch (const std::system_error& error) {
    return Failure(Error{
        "cannot start a thread: raise the limit on memory (ulimit -v) or on processes (ulimit -u)",
        error.code().value()});
  }
}

void Allowances::restore() const {
  setrlimit(RLIMIT_NOFILE, &open_files);
  setpriority(PRIO_PROCESS, 0, nice);
}

Result<Allowances> raise_allowances() {
  Allowances given{.nice = getpriority(PRIO_PROCESS, 0)};
  getrlimit(RLIMIT_NOFILE, &given.open_files);
  const rlim_t most = given.open_files.rlim_max;
  if (most < kLeastOpenFiles) {
    return fail("the limit on open files is {}, and tracing needs {} or more: raise it (ulimit -n)",
                most, kLeastOpenFiles);
  }
  const rlimit raised{most, most};
  setrlimit(RLIMIT_NOFILE, &raised);
  reserve_descriptors(most);
  if (given.nice == 0) setpriority(PRIO_PROCESS, 0, PRIO_MIN);
  return given;
}

}  // namespace utrace::process
