#pragma once

#include <memory>
#include <string>

#include "trace/source.h"

namespace utrace::trace {

// The recording at `path`, or on standard input for "-". Refuses another kind of file and a newer
// version. One that was cut short gives its whole blocks and a Note. One that is damaged gives the
// events before the damage and a last Tick, and then `run` fails.
Result<std::unique_ptr<EventSource>> open_recording(const std::string& path);

}  // namespace utrace::trace
