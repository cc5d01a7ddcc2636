#pragma once

// Gives the plans that are in use the run's own ids, and tells the kernel and the decoder what
// those mean. Equal sites of one file's plans share an id, and so can share a link.

#include <list>
#include <map>
#include <set>
#include <unordered_map>

#include "decode/mailbox.h"
#include "kernel/probe_costs.h"
#include "live/probes/definition_ids.h"
#include "live/probes/id_pool.h"

namespace utrace::live {

using trace::FunctionId;

enum class FunctionState : std::uint8_t {
  on,
  off,       // it cannot be probed, or it is a callee that the user has closed
  waiting,   // for its turn to be attached
  withheld,  // until it has a cheaper plan
  sampled,   // between two bursts
  in_burst,
};

// Its sites are attached other than for a burst, or may be.
inline bool is_steady(FunctionState state) {
  return state == FunctionState::on || state == FunctionState::waiting;
}

struct Module;

struct TracedFunction {
  FunctionId id = 0;
  Module* module = nullptr;
  plan::FunctionIndex index = 0;
  std::string name;
  bool named_exactly = false;
  FunctionState state = FunctionState::on;
  bool told_on = false;  // the decoder takes its hits
  bool told_sampled = false;

  bool is_attached() const {
    return state == FunctionState::on || state == FunctionState::in_burst;
  }
};

struct InstalledFunction {
  TracedFunction* function = nullptr;
  std::vector<SiteId> sites;    // the entry first, each once
  std::vector<SiteId> entries;  // its own, and those of its inlined copies
  std::vector<SiteId> in_tail_callees;
};

struct InstalledPlan {
  plan::SharedPlan plan;
  Module* module = nullptr;
  std::vector<SiteId> sites;  // by the plan's index
  std::vector<InstalledFunction> functions;
  std::size_t users = 0;
};

// A file, for as long as a plan of it may still come. Its functions keep their ids that long.
struct Module {
  std::weak_ptr<const plan::PlannedFile> file;
  std::optional<trace::ModuleId> id;  // once it has been announced
  std::unordered_map<plan::FunctionIndex, TracedFunction> functions;
  std::unordered_map<plan::CopyIndex, trace::CopyId> copies;
  std::set<std::pair<std::string, std::string>> skipped;
  std::unordered_map<plan::CaptureProgramId, std::uint16_t> programs;
  std::list<InstalledPlan> plans;
};

struct ProbeSite {
  std::shared_ptr<const plan::PlannedSite> planned;  // null for a later action, or a free id
  Module* module = nullptr;
  decode::ActionId next = 0;
  std::uint32_t users = 0;
  std::uint32_t cost_ns = 0;
  bool refused = false;
};

class ProbeTable {
 public:
  struct Settings {
    kernel::ProbeCosts costs;
    FunctionId first_function = 0;  // the kernel's own calls come before
    trace::ModuleId first_module = 0;
    bool reuses_ids = false;  // see RunOptions
  };
  ProbeTable(ProbeKernel& kernel, decode::Mailbox& mailbox, const Settings& settings);

  // The functions that are new get `state`. A failure leaves nothing behind.
  Result<InstalledPlan*> install(const plan::SharedPlan& plan, FunctionState state);
  // The last release retires the sites that no other plan has. Their links must be closing by then.
  void release(InstalledPlan& plan);
  // Once it is stopped, files without functions get no id, as a run may meet any number of them.
  void stop_announcing_empty_files() { announces_empty_files_ = false; }

  const std::list<Module>& modules() const { return modules_; }
  const kernel::ProbeCosts& costs() const { return costs_; }
  const std::vector<ProbeSite>& sites() const { return sites_; }
  const std::map<FunctionId, TracedFunction*>& functions() const { return functions_; }
  void mark_refused(SiteId site) { sites_[site].refused = true; }
  // Whether some values are unknown because the kernel's table of capture programs was full.
  bool ran_out_of_programs() const { return ran_out_of_programs_; }
  std::size_t ids_in_use() const { return action_ids_.in_use() + program_ids_.in_use(); }

 private:
  Module& module_for(const std::shared_ptr<const plan::PlannedFile>& file);
  void retire(const Module& module);
  std::vector<SiteId> shared_sites(const Module& module, const plan::FilePlan& plan) const;
  Result<std::uint16_t> program_id(Module& module, const plan::FilePlan& plan,
                                   plan::CaptureProgramId program, decode::NewPrograms& added);
  Result<> add_concrete_programs(const plan::FilePlan& plan, decode::NewPrograms& added);
  Result<> add_sites(InstalledPlan& installed, std::vector<SiteId>& added);
  void announce(Module& module, const plan::FilePlan& plan, FunctionState state);
  void describe_sites(const Module& module, const std::vector<SiteId>& added);
  void list_functions(InstalledPlan& installed) const;

  ProbeKernel& kernel_;
  decode::Mailbox& mailbox_;
  kernel::ProbeCosts costs_;
  std::list<Module> modules_;
  std::vector<ProbeSite> sites_{1};  // by the id of each action
  std::map<FunctionId, TracedFunction*> functions_;
  IdPool action_ids_;
  IdPool program_ids_;
  DefinitionIds function_ids_;
  DefinitionIds module_ids_;
  DefinitionIds copy_ids_{1};
  bool reuses_ids_;
  std::set<std::pair<std::string, std::string>> skipped_in_any_build_;
  bool announces_empty_files_ = true;
  std::set<std::uint32_t> concrete_programs_;
  bool ran_out_of_programs_ = false;
};

}  // namespace utrace::live
