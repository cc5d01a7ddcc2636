#pragma once

// A probe cannot read a page that the target has yet to touch, as that of a string literal often
// is. Where such a page holds constant data, this makes the copies from the file.

#include <unordered_map>

#include "capture/values/constant_data.h"
#include "capture/values/value_planner.h"
#include "records.h"

namespace utrace::capture {

// Programs and sites, which take the next ids.
struct NewCaptures {
  struct AtSite {
    CaptureProgramId entry = 0;
    CaptureProgramId exit = 0;
  };
  std::vector<capture_program> programs;
  std::vector<AtSite> sites;
};

class CopyCompleter {
 public:
  void add(const NewCaptures& added);
  void update(ConstantData data);
  void forget(Pid pid) { processes_.erase(pid); }

  // What the hit's probe would have copied with those pages present. Valid until the next call.
  Bytes complete(const record_header& hit, Bytes captured);

 private:
  NewCaptures known_{std::vector<capture_program>(1)};  // the first copies nothing
  std::unordered_map<Pid, ConstantData> processes_;
  ByteBuffer completed_;
};

}  // namespace utrace::capture
