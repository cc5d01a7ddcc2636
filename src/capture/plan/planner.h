#pragma once

// Decides where a function's probes go. Pure logic: it reads only the file's bytes.

#include <map>
#include <memory>
#include <set>
#include <vector>

#include "capture/plan/body.h"
#include "capture/plan/plan_options.h"

namespace utrace::capture {

struct PlanRequest {
  CodeRange code;
  std::vector<CodeRange> cold_parts;
  bool go = false;
  bool keep_arguments = false;  // the entry probe reads them
  bool keep_results = false;    // the exit probes read more than the result register
  bool follow_tail_calls = true;
};

struct FunctionPlan {
  Site entry;
  std::vector<Site> exits;
  std::vector<VirtualAddress> tail_callees;  // sorted
  bool loops_to_entry = false;
  bool exit_follows_any_jump = false;
};

class Planner {
 public:
  Planner(CodeMap file, const PlanOptions& options) : file_(std::move(file)), options_(options) {}

  // Plan the requests with `keep_results` first: a tail callee's exits then suit all its callers.
  OrSkip<FunctionPlan> plan(const PlanRequest& request);

 private:
  struct Part;
  class Reach;

  OrSkip<std::shared_ptr<const Body>> followed_body(VirtualAddress address);
  OrSkip<std::vector<Site>> exits_of(const Part& part, const PlanRequest& request);
  bool is_sealed(const Body& body, unsigned depth = 0);
  bool is_sealed_callee(VirtualAddress start, unsigned depth);
  std::optional<Site> return_probe(const Part& part) const;

  CodeMap file_;
  PlanOptions options_;
  std::map<VirtualAddress, OrSkip<std::shared_ptr<const Body>>> followed_;
  std::map<std::pair<VirtualAddress, unsigned>, bool> sealed_callees_;  // at each depth
  std::set<VirtualAddress> keeping_results_;
};

}  // namespace utrace::capture
