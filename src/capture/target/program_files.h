#pragma once

#include <vector>

#include "capture/search.h"
#include "capture/target/process.h"

namespace utrace::capture {

struct MappedFiles {
  std::vector<ProgramFile> files;        // they read from `process`, which must outlive them
  std::vector<FileKey> keys;             // one for each of those
  std::vector<std::string> unreachable;  // why other files were left out
};

// The files that the process runs code from, each once, that `wanted` accepts.
MappedFiles program_files(const Process& process, const std::vector<Mapping>& mappings,
                          const std::function<bool(const Mapping&)>& wanted = nullptr);

}  // namespace utrace::capture
