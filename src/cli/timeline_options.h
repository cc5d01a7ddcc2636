#pragma once

// The options that tell why a call was slow: --sched, --syscalls, -K, --counter and --track.

#include "capture/timeline/timeline_options.h"
#include "cli/feature.h"

namespace utrace::cli {

inline constexpr const char* kTimelineGroup = "Why it was slow";

// Those that need a live target, to the current group.
void add_timeline_options(Options& options, capture::TimelineOptions& timeline);

// --track, which a recording takes too, and which `record` keeps.
void add_track_option(Options& options, SourceNeeds& needs);

}  // namespace utrace::cli
