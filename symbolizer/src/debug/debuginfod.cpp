#include "debug/debuginfod.h"

#include <dlfcn.h>

#include <cstdlib>

#include "base/handle.h"

namespace utrace::symbolizer {
namespace {

struct Client;
using ProgressCallback = int (*)(Client*, long done, long total);

// The part of <elfutils/debuginfod.h> that is used, from a library that is never unloaded.
struct ClientLibrary {
  void* handle = dlopen("libdebuginfod.so.1", RTLD_NOW);

  template <class Returned, class... Arguments>
  Returned call(const char* name, Arguments... arguments) const {
    return reinterpret_cast<Returned (*)(Arguments...)>(dlsym(handle, name))(arguments...);
  }
};

int report_download(Client* client, long done, long total) {
  const auto& progress = *ClientLibrary().call<const Progress*>("debuginfod_get_user_data", client);
  const bool goes_on = !progress || progress("downloading debug data", done, std::max(total, 0L));
  return goes_on ? 0 : 1;
}

}  // namespace

bool is_debuginfod_configured() {
  const char* servers = secure_getenv("DEBUGINFOD_URLS");
  return servers != nullptr && *servers != '\0';
}

Result<std::string> download_debug_file(const std::string& build_id, const Progress& progress) {
  const ClientLibrary library;
  if (library.handle == nullptr) return fail("cannot load its client: {}", dlerror());
  auto* client = library.call<Client*>("debuginfod_begin");
  if (client == nullptr) return fail("its client cannot start");
  library.call<void>("debuginfod_set_user_data", client, &progress);
  library.call<void>("debuginfod_set_progressfn", client, ProgressCallback{report_download});
  char* found = nullptr;
  const int status =
      library.call<int>("debuginfod_find_debuginfo", client, build_id.c_str(), 0, &found);
  library.call<void>("debuginfod_end", client);
  if (status < 0) return system_failure(-status, "the request failed");
  const Fd downloaded(status);
  std::string path = found;
  std::free(found);
  return path;
}

}  // namespace utrace::symbolizer
