#include "cli/invocation.h"

#include "cli/manual/generate.h"

namespace utrace::cli {

Invocation::Invocation(const ViewEntry& entry, bool for_recordings)
    : view(entry.make()), common(request, entry.input, for_recordings) {
  if (entry.input == Input::calls) stages = all_stages();
  request.live.add_to(live_options, entry.input);
  options.group(kGeneralGroup);
  options.choice("--generate", generate, generated_kinds(),
                 "Print the manual, or a shell's completions");
  common.add_to(options);
  options.group(fmt::format("Options of {}", entry.name));
  view->add_options(options, request);
  for (const auto& stage : stages) stage->add_options(options, request);
}

}  // namespace utrace::cli
