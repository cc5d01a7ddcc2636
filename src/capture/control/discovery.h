#pragma once

#include "capture/control/probes.h"
#include "capture/target/program_files.h"

namespace utrace::capture {

// Finds what to probe in the files that targets map, each file once.
class Discovery {
 public:
  Discovery(const CaptureOptions& options, FunctionSearch search, ProbeTable& table, Probes& probes,
            Mailbox& mailbox)
      : options_(options),
        search_(std::move(search)),
        table_(table),
        probes_(probes),
        mailbox_(mailbox) {}

  // Reads the target's mappings and plans what is new. True if it gained a module.
  Result<bool> scan(Target& target);
  // Drops uretprobes if the target has come to make them unsafe. Gives the functions replanned.
  std::vector<FunctionId> heed_hazards(const Target& target);

  // With nothing to trace yet: whether something may still come, and else why there is nothing.
  bool may_match_later(const Target& target) const;
  Error explain_nothing(const Target& target) const;

 private:
  Result<> add_file(Target& target, FileKey key, const ProgramFile& file, FileMatches* found);
  std::vector<Match> intact_matches(const Target& target, FileKey key, FileMatches& found);
  void restrict_to(const PlanOptions& options);

  const CaptureOptions& options_;
  FunctionSearch search_;
  ProbeTable& table_;
  Probes& probes_;
  Mailbox& mailbox_;
  std::map<FileKey, ModuleId> modules_;
  std::set<std::pair<FileKey, std::string>> passed_over_;
  std::optional<trace::Skipped> first_skipped_;
  std::vector<FunctionId> replanned_;
};

}  // namespace utrace::capture
