#include "cli/help.h"

namespace utrace::cli {
namespace {

std::string_view operands_of(Input input) {
  switch (input) {
    case Input::calls:
    case Input::events: return "[options] (-p PID | -i FILE | -- COMMAND...)";
    case Input::target_only: return "[options] (FILE | -p PID | -- COMMAND...)";
  }
  return "[options]";
}

}  // namespace

Help general_help(const std::vector<ViewEntry>& views) {
  Help help{fmt::format("utrace traces the functions of a running, unmodified program.\n\n"
                        "Usage: utrace [VIEW] {}\n\nViews (each has its own --help):",
                        operands_of(Input::calls)),
            "Examples:"};
  for (const ViewEntry& view : views) {
    help.introduction += fmt::format("\n  {:9} {}", view.name, view.purpose);
    help.examples += fmt::format("\n  utrace {}", view.examples.front());
  }
  return help;
}

Help view_help(const ViewEntry& view) {
  Help help{
      fmt::format("{}.\n\nUsage: utrace {} {}", view.purpose, view.name, operands_of(view.input)),
      "Examples:"};
  if (!view.alias.empty()) {
    help.introduction += fmt::format("\n       utrace {} [options] [FILE]  (by default {})",
                                     view.alias, kDefaultRecording);
  }
  for (const std::string_view example : view.examples) {
    help.examples += fmt::format("\n  utrace {}", example);
  }
  return help;
}

}  // namespace utrace::cli
