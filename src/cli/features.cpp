// The tables of views and stages.

#include "cli/feature.h"

namespace utrace::cli {

// Each is defined in the file named for it.
std::unique_ptr<View> make_trace_command();
std::unique_ptr<View> make_profile_command();
std::unique_ptr<View> make_list_command();
std::unique_ptr<View> make_doctor_command();

std::vector<ViewEntry> all_views() {
  return {
      {"trace",
       "replay",
       Input::calls,
       make_trace_command,
       "The call graph of each thread, as it happens (the default)",
       {"-p 4242 -F 'shop::*'", "-p 4242 -G 'shop::checkout' -t 10ms", "-A -- ./shop --port 8080",
        "replay -i shop.utrace --slowest 3"}},
      {"profile",
       "report",
       Input::calls,
       make_profile_command,
       "A table of functions: times, counts, percentiles and errors",
       {"profile -p 4242 -F 'shop::*' -d 10s", "profile -p 4242 -F 'shop::charge' --by ret",
        "profile -i after.utrace --diff before.utrace"}},
      {"list",
       "",
       Input::target_only,
       make_list_command,
       "What the patterns match, and what cannot be probed and why",
       {"list ./shop -F 'shop::*'", "list -p 4242 --module 'libssl*' -F 'SSL_*'"}},
      {"doctor",
       "",
       Input::nothing,
       make_doctor_command,
       "What this kernel and these privileges allow",
       {"doctor"}},
  };
}

std::vector<std::unique_ptr<Stage>> all_stages() {
  std::vector<std::unique_ptr<Stage>> stages;
  return stages;
}

}  // namespace utrace::cli
