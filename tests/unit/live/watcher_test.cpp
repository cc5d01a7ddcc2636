// Processes of one program start, fork and end on the fake machine, while its file is upgraded.

#include "live/targets/watcher.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "live/fake_machine.h"

namespace utrace::live {
namespace {

constexpr std::size_t kFunctionsOfBuild = 3;

// It also does what the BPF programs do at an exec and a fork.
class Deployment final : public WatchHost {
 public:
  Deployment() { install(); }

  void begin() {
    while (control.tracker.is_planning() || !watcher.is_ready()) run_for(kMillisecond);
    control.governor.begin();
    control.attachments.begin();
  }

  void run_for(std::uint64_t duration_ns) {
    for (const std::uint64_t end_ns = machine.time_ns + duration_ns; machine.time_ns < end_ns;) {
      machine.time_ns += std::min(duration_ns, 50 * kMillisecond);
      machine.finish_closing();
      control.answer_order();
      control.step();
      watcher.tend();
      read_mail();
    }
  }

  void read_mail() {
    while (const auto message = control.mailbox.take_due(~std::uint64_t{0} - 1)) {
      const auto* event = std::get_if<trace::Event>(&message->second);
      if (const auto* function = std::get_if<trace::FunctionInfo>(event))
        function_ids.insert(function->id);
      if (const auto* coverage = std::get_if<trace::Coverage>(event))
        is_marked |= coverage->state == trace::Coverage::State::paused;
    }
  }

  // The path now leads to a new file, and the old one is deleted.
  void install() { builds.emplace_back(builds.size() + 1, kFunctionsOfBuild); }

  // As cp does it, once no process runs the file.
  void overwrite() {
    writer_waits_ = true;
    while (leases_.contains(builds.back().key)) run_for(kMillisecond);
    writer_waits_ = false;
    EXPECT_TRUE(machine.probes_at(0, builds.back(), 0).empty());
    builds.back().forget();
  }

  Pid start_unseen() {
    machine.processes[++last_pid_] = {{&builds.back()}};
    return last_pid_;
  }

  Pid start(bool remaps_code = false) {
    const Pid pid = start_unseen();
    machine.processes[pid].remaps_code = remaps_code;
    const auto program = published_.find(builds.back().key);
    const AccountId account = program == published_.end() ? 0 : program->second.account;
    if (account != 0 && program->second.is_open) return admit(pid, account, true);
    machine.processes[pid].hold = ++holds;
    watcher.on_start({holds, Hold::Kind::started, {pid, pid}, 0, machine.time_ns, {0, 0, account}});
    return pid;
  }

  Pid fork(Pid parent) {
    FakeFile* file = machine.processes[parent].files.front();
    machine.processes[++last_pid_] = {{file}};
    return admit(last_pid_, published_.at(file->key).account, false);
  }

  void end(Pid pid) {
    machine.processes[pid].alive = false;
    control.tracker.on_exit(pid);
  }

  bool is_held(Pid pid) const { return machine.processes.at(pid).hold.has_value(); }
  bool has_probes(Pid pid) const {
    return !machine.probes_at(pid, *machine.processes.at(pid).files.front(), 0).empty();
  }
  std::size_t shared_count() const { return published_.size(); }
  std::size_t lease_count() const { return leases_.size(); }

  std::vector<Pid> find_candidates(bool everywhere) override {
    std::vector<Pid> pids;
    for (const auto& [pid, process] : machine.processes) {
      if (everywhere && process.alive) pids.push_back(pid);
    }
    return pids;
  }
  process::Verdict judge(Pid pid) const override {
    using Kind = process::Verdict::Kind;
    if (machine.has_exited(pid)) return {Kind::gone};
    return {refused_pids.contains(pid) ? Kind::refused : Kind::file,
            machine.processes.at(pid).files.front()->key};
  }
  bool runs(Pid pid, process::FileKey file) const override {
    return judge(pid).is_chosen() && judge(pid).file == file;
  }
  void pass_over(std::uint64_t) override {}
  bool notice_new_builds() override { return false; }
  void forget_old_builds() override {
    for (FakeFile& build : builds) {
      if (&build != &builds.back() && !published_.contains(build.key)) build.forget();
    }
  }
  process::FileKey file_of(const MappedPlan& program) const override { return program.key; }
  Standing standing_of(const MappedPlan& program) const override {
    return program.key == builds.back().key ? Standing::current : Standing::deleted;
  }
  bool has_changed_code(Pid pid, const MappedPlan&) const override {
    return machine.processes.at(pid).has_patched_code;
  }
  Result<std::unique_ptr<Lease>> lease(const MappedPlan& program) override {
    return std::make_unique<FakeLease>(*this, program.key);
  }
  Result<> publish(const MappedPlan& program, shared_program state) override {
    published_[program.key] = state;
    return {};
  }
  void withdraw(const MappedPlan& program) override { published_.erase(program.key); }
  void assign(Pid, AccountId) override {}

 private:
  class FakeLease final : public Lease {
   public:
    FakeLease(Deployment& owner, process::FileKey file) : owner_(owner), file_(file) {
      owner_.leases_.insert(file_);
    }
    ~FakeLease() override { owner_.leases_.erase(owner_.leases_.find(file_)); }
    bool has_waiting_writer() const override {
      return owner_.writer_waits_ && file_ == owner_.builds.back().key;
    }

   private:
    Deployment& owner_;
    process::FileKey file_;
  };

  Pid admit(Pid pid, AccountId account, bool by_exec) {
    machine.processes[pid].role = {TARGET_TRACED, 1, account};
    watcher.on_joined(pid, account, by_exec);
    return pid;
  }

  std::map<process::FileKey, shared_program> published_;
  std::multiset<process::FileKey> leases_;
  bool writer_waits_ = false;
  Pid last_pid_ = 100;

 public:
  std::deque<FakeFile> builds;
  std::set<Pid> refused_pids;
  std::set<FunctionId> function_ids;
  HoldId holds = 0;
  bool is_marked = false;
  FakeMachine machine;
  FakeControl control{machine, {.follow = true, .watches = true}};
  Watcher watcher{{machine, *this, machine, control.attachments, control.tracker, control.children,
                   control.notes},
                  {.shares_programs = true, .drops_targets = true, .holds_starts = true}};
};

TEST(Watcher, HoldsOnlyTheFirstOfFrequentStarts) {
  Deployment world;
  world.begin();
  const Pid first = world.start();
  EXPECT_TRUE(world.is_held(first));
  world.run_for(kMillisecond);
  EXPECT_FALSE(world.is_held(first));
  world.end(first);
  const std::uint64_t switched = world.machine.switched_sites;
  for (int round = 0; round < 100; ++round) {
    const Pid pid = world.start();
    EXPECT_TRUE(world.has_probes(pid));
    world.end(pid);
    world.run_for(10 * kMillisecond);
  }
  EXPECT_EQ(world.holds, 1U);
  EXPECT_EQ(world.machine.switched_sites, switched);

  world.run_for(11 * kSecond);
  EXPECT_TRUE(world.is_held(world.start()));
  EXPECT_FALSE(world.is_marked);
}

TEST(Watcher, HoldsEveryStartOfAProgramThatMayMoveItsCode) {
  Deployment world;
  world.begin();
  for (int round = 0; round < 3; ++round) {
    EXPECT_TRUE(world.is_held(world.start(true)));
    world.run_for(kMillisecond);
  }
}

TEST(Watcher, AStartThatSlipsPastItsHoldMeetsNoBreakpointUntilTheProgramHasKeptItsCodeInPlace) {
  Deployment world;
  world.begin();
  const Pid first = world.start(true);
  world.run_for(500 * kMillisecond);
  EXPECT_TRUE(world.has_probes(first));
  const Pid slipped = world.start_unseen();
  EXPECT_FALSE(world.has_probes(slipped));
  world.end(slipped);
  world.run_for(2 * kSecond);
  EXPECT_EQ(world.shared_count(), 1U);
}

TEST(Watcher, ManyProcessesShareOneSetOfProbesAndFewHaveAPlan) {
  Deployment world;
  for (int count = 0; count < 500; ++count) world.start_unseen();
  world.begin();
  world.run_for(3 * kSecond);
  const auto& targets = world.control.tracker.targets();
  EXPECT_EQ(targets.size(), 500U);
  EXPECT_EQ(std::ranges::count_if(targets, [](auto& entry) { return !!entry.second.plan; }), 8);
  EXPECT_EQ(world.machine.probe_count(), 2 * kFunctionsOfBuild);
  EXPECT_FALSE(world.is_marked);
}

TEST(Watcher, SharesNothingWithAProcessThatHasPatchedItsCode) {
  Deployment world;
  const std::vector pids = {world.start_unseen(), world.start_unseen(), world.start_unseen()};
  world.machine.processes[pids.back()].has_patched_code = true;
  world.begin();
  EXPECT_EQ(world.shared_count(), 0U);
  EXPECT_TRUE(world.machine.probes_at(0, world.builds.back(), 0).empty());
  for (const Pid pid : pids) EXPECT_TRUE(world.has_probes(pid));
}

TEST(Watcher, MarksTheCountsOfAProcessThatWasNotHeld) {
  Deployment world;
  world.begin();
  const Pid pid = world.start_unseen();
  world.watcher.search_again(false);
  world.run_for(kSecond);
  EXPECT_TRUE(world.has_probes(pid));
  EXPECT_TRUE(world.is_marked);
}

TEST(Watcher, MarksTheCountsWhereTheTraceEndsBeforeARunningProcessHasItsProbes) {
  const auto is_marked_after = [](const auto& start) {
    Deployment world;
    world.begin();
    world.start(true);
    world.run_for(kMillisecond);
    start(world);
    world.watcher.review_at_end();
    world.read_mail();
    return world.is_marked;
  };
  EXPECT_FALSE(is_marked_after([](Deployment& world) { world.start(); }));
  EXPECT_TRUE(is_marked_after(
      [](Deployment& world) { world.watcher.on_unheld_start(world.start_unseen(), 0); }));
  EXPECT_TRUE(is_marked_after([](Deployment& world) {
    world.start_unseen();
    world.watcher.search_again(false);
  }));
}

TEST(Watcher, MarksTheCountsWhereAProcessEndedBeforeItWasLookedAt) {
  Deployment world;
  world.begin();
  const Pid missed = world.start_unseen();
  world.end(missed);
  world.watcher.on_unheld_start(missed, 0);
  world.start();
  world.run_for(kMillisecond);
  EXPECT_TRUE(world.is_marked);
}

TEST(Watcher, LetsGoOfAProcessThatIsWantedNoMore) {
  Deployment world;
  const Pid pid = world.start_unseen();
  world.begin();
  world.refused_pids.insert(pid);
  world.watcher.search_again(true);
  world.run_for(kSecond);
  EXPECT_TRUE(world.control.tracker.targets().empty());
}

TEST(Watcher, NoProcessRunsWithoutProbesAndNothingIsLeftOfOldBuilds) {
  for (unsigned seed = 0; seed < 10; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    Deployment world;
    world.begin();
    std::set<Pid> living;
    const auto end_all = [&] {
      for (const Pid pid : std::exchange(living, {})) world.end(pid);
    };
    for (int step = 0; step < 200; ++step) {
      const Pid pid = living.empty() ? 0 : *std::next(living.begin(), random() % living.size());
      const bool can_act = pid != 0 && !world.is_held(pid);
      const unsigned deed = random() % 20;
      if (deed < 5) living.insert(world.start());
      if (deed == 5 && can_act) living.insert(world.fork(pid));
      if (deed > 5 && deed < 13 && can_act) world.end(pid), living.erase(pid);
      if (deed == 13) world.install();
      if (deed == 14) world.run_for(kSecond), end_all(), world.overwrite();
      if (deed > 14) world.run_for(random() % 400 * kMillisecond + 1);
      for (const Pid other : living) ASSERT_TRUE(world.is_held(other) || world.has_probes(other));
    }
    world.run_for(kSecond);
    end_all();
    world.install();
    world.run_for(2 * kSecond);
    EXPECT_FALSE(world.is_marked);
    EXPECT_EQ(world.machine.probe_count() + world.shared_count() + world.lease_count(), 0U);
    EXPECT_EQ(world.control.attachments.table().ids_in_use(), 0U);
    EXPECT_TRUE(world.machine.watched.empty() && world.control.tracker.shared_accounts().empty());
  }
}

TEST(Watcher, GivesTheIdsOfOldBuildsToNewOnes) {
  Deployment world;
  world.begin();
  for (int build = 0; build < 50; ++build) {
    const Pid pid = world.start();
    world.run_for(kMillisecond);
    world.end(pid);
    world.install();
    world.run_for(kSecond);
  }
  EXPECT_EQ(world.function_ids.size(), kFunctionsOfBuild);
}

}  // namespace
}  // namespace utrace::live
