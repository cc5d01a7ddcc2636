// The budget's whole policy on a simulated clock, judged by the simulated target's own figures.

#include <gmock/gmock.h>

#include <algorithm>
#include "live/budget/courtesy.h"
#include "live/fake_machine.h"

namespace utrace::live {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

// A request calls each of these functions in turn, or with no calls waits for that long.
struct Work {
  std::size_t function = 0;
  std::uint32_t calls = 0;
  std::uint64_t each_ns = 0;
};
using Requests = std::function<std::vector<Work>(std::uint64_t since_start_ns)>;

// One thread of one process, which serves one request after another.
struct Server {
  Requests next_request;
  std::deque<Work> request;
  std::int64_t time_in_hand_ns = 0;
  std::uint64_t delay_ns = 0;  // of this request so far
  std::uint64_t longest_delay_ns = 0;
  std::map<std::uint64_t, std::uint64_t> lost_ns;  // in each second
  bool is_running = false;
};

class BudgetTest : public testing::Test {
 protected:
  void serve(std::size_t functions, const std::vector<Requests>& servers) {
    file.functions = functions;
    std::vector<Pid> pids;
    for (const Requests& requests : servers) {
      pids.push_back(100 + pids.size());
      machine.processes[pids.back()] = {{&file}};
      servers_[pids.back()] = {requests};
    }
    machine.meanwhile = [this](std::uint64_t duration_ns) {
      const std::uint64_t switching_ns = std::exchange(machine.switched_sites, 0) * kSiteSwitchNs;
      for (auto& [pid, server] : servers_) {
        if (server.is_running) lose(pid, server, switching_ns / servers_.size());
        run(pid, server, duration_ns);
      }
    };
    control.start(pids);
    begin_ns = machine.time_ns;
  }

  void trace_for(std::uint64_t duration_ns) {
    constexpr std::uint64_t kWakingNs = 200 * kMicrosecond;
    for (const std::uint64_t end_ns = machine.time_ns + duration_ns; machine.time_ns < end_ns;) {
      machine.pass(kWakingNs);
      if (control.answer_order() || !machine.alerts.empty() || machine.time_ns >= control.due_ns())
        control.step();
      while (const auto due = control.mailbox.take_due(~std::uint64_t{0} - 1)) {
        const auto* event = std::get_if<trace::Event>(&due->second);
        const auto* coverage = event != nullptr ? std::get_if<trace::Coverage>(event) : nullptr;
        if (coverage != nullptr && coverage->state == trace::Coverage::State::paused)
          sampled.insert(coverage->functions.begin(), coverage->functions.end());
      }
    }
  }

  // In the worst second of the worst process, from before the first probe on.
  double least_share_kept() const {
    std::uint64_t most_lost_ns = 0;
    for (const auto& [pid, server] : servers_) {
      for (const auto& [second, lost_ns] : server.lost_ns)
        most_lost_ns = std::max(most_lost_ns, lost_ns);
    }
    return 1 - static_cast<double>(most_lost_ns) / kSecond;
  }

  void expect_promise_kept() const {
    EXPECT_GE(least_share_kept(), 0.9);
    for (const auto& [pid, server] : servers_)
      EXPECT_LE(server.longest_delay_ns, 15 * kMillisecond);
  }

  FunctionState state_of(FunctionId id) const {
    return control.attachments.table().functions().at(id)->state;
  }

  FakeFile file{1, 0};
  FakeMachine machine;
  FakeControl control{machine, {0.1}};
  std::set<FunctionId> sampled;
  std::uint64_t begin_ns = ~std::uint64_t{0};
  std::uint64_t lost_since_begin_ns = 0;

 private:
  void lose(Pid pid, Server& server, std::uint64_t cost_ns) {
    if (cost_ns == 0) return;
    server.time_in_hand_ns -= cost_ns;
    machine.processes[pid].cpu_ns += cost_ns;
    server.longest_delay_ns = std::max(server.longest_delay_ns, server.delay_ns += cost_ns);
    server.lost_ns[machine.time_ns / kSecond] += cost_ns;
    if (machine.time_ns >= begin_ns) lost_since_begin_ns += cost_ns;
  }

  void run(Pid pid, Server& server, std::uint64_t duration_ns) {
    for (server.time_in_hand_ns += duration_ns; server.time_in_hand_ns > 0;) {
      if (server.request.empty()) {
        std::ranges::copy(
            server.next_request(machine.time_ns - std::min(machine.time_ns, begin_ns)),
            std::back_inserter(server.request));
        server.delay_ns = 0;
      }
      Work& work = server.request.front();
      const std::uint32_t calls = std::min(work.calls, 20U);
      std::uint64_t cost_ns = 0;
      for (const std::uint64_t offset : {0, 8}) {
        // One trap serves all the links that have the site.
        std::uint64_t trap_ns = 0;
        for (const auto& probe : calls > 0
                                     ? machine.probes_at(pid, file, 16 * work.function + offset)
                                     : std::vector<FakeMachine::Probe>())
          trap_ns = machine.count_hits(pid, probe, calls);
        cost_ns += trap_ns;
      }
      const std::uint32_t done = cost_ns == 0 ? work.calls : calls;
      server.time_in_hand_ns -= std::max(done, 1U) * work.each_ns;
      machine.processes[pid].cpu_ns += done * work.each_ns;
      server.is_running = work.calls > 0;
      lose(pid, server, cost_ns);
      if ((work.calls -= done) == 0) server.request.pop_front();
    }
  }

  std::map<Pid, Server> servers_;
};

const Work kIdle{0, 0, kMillisecond};

TEST_F(BudgetTest, AQuietTargetWithShortPeaksStaysExact) {
  serve(500, {[](std::uint64_t) {
          return std::vector<Work>{{7, 300, 100}, {0, 0, 200 * kMillisecond}};
        }});
  trace_for(2 * kSecond);
  EXPECT_THAT(sampled, IsEmpty());
}

TEST_F(BudgetTest, ALoadThatBeginsAfterTheAttachIsStoppedAtOnceAndTheRareStayExact) {
  serve(90, {[](std::uint64_t ns) {
          return ns < kSecond ? std::vector{kIdle}
                              : std::vector<Work>{{1, 2000, 150}, {2, ns % 97 == 0, 1}};
        }});
  trace_for(3 * kSecond);
  expect_promise_kept();
  EXPECT_THAT(sampled, ElementsAre(1));
}

TEST_F(BudgetTest, ACrowdedMachineGetsNoBurstsUntilTheCrowdHasGone) {
  machine.rivals = 32;
  serve(4, {[](std::uint64_t) { return std::vector<Work>{{1, 2000, 150}}; }});
  trace_for(kSecond);
  ASSERT_THAT(sampled, ElementsAre(1));
  const std::uint64_t lost_ns = lost_since_begin_ns;
  trace_for(2 * kSecond);
  EXPECT_EQ(lost_since_begin_ns, lost_ns);
  machine.rivals = 1;
  trace_for(kSecond);
  EXPECT_GT(lost_since_begin_ns, lost_ns);
}

TEST_F(BudgetTest, ACrowdOfTheTargetsOwnThreadsIsOutrunAndThenGetsBursts) {
  serve(4, {[](std::uint64_t) { return std::vector<Work>{{1, 2000, 150}}; }});
  machine.rivals = 32;
  trace_for(kSecond / 2);
  EXPECT_EQ(machine.crowding, kernel::Crowding::some);
  const std::uint64_t lost_ns = lost_since_begin_ns;
  machine.processes.begin()->second.threads = 64;
  trace_for(kSecond);
  EXPECT_EQ(machine.crowding, kernel::Crowding::crowd);
  EXPECT_GT(lost_since_begin_ns, lost_ns);
  machine.rivals = 1;
  trace_for(kSecond / 10);
  EXPECT_EQ(machine.crowding, kernel::Crowding::some);
}

TEST_F(BudgetTest, OwnWorkCountsOnlyWhereNoCpuIsIdleAndNeverStopsAllBursts) {
  serve(4, {[](std::uint64_t) { return std::vector<Work>{{1, 2000, 150}}; }});
  // Of the time, what the probes cost and what is shown, while utrace takes a fifth of a CPU.
  const auto shares_with = [&](double rivals, double idle_cpus) {
    machine.rivals = rivals;
    machine.idle_cpus = idle_cpus;
    const double lost_ns = lost_since_begin_ns;
    const double shown_ns = control.gauges.probe_cost_ns;
    for (int round = 0; round < 400; ++round) {
      machine.own_cpu_ns += 2 * kMillisecond;
      trace_for(10 * kMillisecond);
    }
    return std::pair((lost_since_begin_ns - lost_ns) / (4 * kSecond),
                     (control.gauges.probe_cost_ns - shown_ns) / (4 * kSecond));
  };
  const auto [lost_when_idle, shown_when_idle] = shares_with(0.5, 0);
  EXPECT_NEAR(shown_when_idle, lost_when_idle, 0.01);
  const auto [lost_beside_pinned, shown_beside_pinned] = shares_with(1, 0.8);
  EXPECT_NEAR(shown_beside_pinned, lost_beside_pinned, 0.02);
  const auto [lost_when_full, shown_when_full] = shares_with(1, 0);
  EXPECT_NEAR(shown_when_full, lost_when_full + 0.16, 0.02);
  EXPECT_THAT(lost_when_full, testing::AllOf(testing::Gt(0.005), testing::Lt(lost_when_idle)));
}

TEST_F(BudgetTest, WaitsInProbesAreShownOnce) {
  serve(4, {[](std::uint64_t) { return std::vector<Work>{{1, 1, kMillisecond}}; }});
  trace_for(kSecond / 10);
  machine.shared().switch_waits_ns = 3 * kMillisecond;
  trace_for(kSecond);
  EXPECT_NEAR(control.gauges.probe_cost_ns, lost_since_begin_ns + 3 * kMillisecond, kMillisecond);
}

TEST_F(BudgetTest, AForkAndAnExecCostSomethingThatNoFunctionIsPausedFor) {
  serve(4, {[](std::uint64_t) { return std::vector{kIdle}; }});
  for (int start = 0; start < 1000; ++start) {
    control.children.count_fork();
    control.children.count_program_start();
    trace_for(kMillisecond / 2);
  }
  EXPECT_GT(control.gauges.probe_cost_ns, 9000U * kFakeCosts.planting_ns);
  EXPECT_THAT(sampled, IsEmpty());
}

TEST_F(BudgetTest, BurstsGoOnWhereStartsAloneCostMoreThanTheLimit) {
  serve(4, {[](std::uint64_t) { return std::vector<Work>{{1, 1000, 100}}; }});
  bool had_late_burst = false;
  for (int millisecond = 0; millisecond < 4000; ++millisecond) {
    for (int start = 0; start < 10; ++start) control.children.count_program_start();
    trace_for(kMillisecond);
    had_late_burst |= millisecond > 2000 && state_of(1) == FunctionState::in_burst;
  }
  EXPECT_TRUE(had_late_burst);
  EXPECT_GT(control.gauges.overhead_ppm, 100'000U);
}

TEST_F(BudgetTest, SwitchingCostsMoreWhereForksWaitForIt) {
  serve(100, {[](std::uint64_t) { return std::vector{kIdle}; }});
  const auto cost_of_switching = [&](FunctionState state) {
    const std::uint64_t before_ns = control.gauges.probe_cost_ns;
    control.attachments.set_state(std::array<FunctionId, 1>{0}, state);
    control.governor.measure();
    return control.gauges.probe_cost_ns - before_ns;
  };
  EXPECT_EQ(cost_of_switching(FunctionState::off), 0U);
  for (Pid child = 200; child < 204; ++child)
    control.children.on_fork({100, 100}, child, machine.time_ns);
  control.governor.measure();  // what the forks themselves cost
  EXPECT_EQ(cost_of_switching(FunctionState::on), 2 * kSiteSwitchNs);
}

TEST_F(BudgetTest, ChildrenWhoseHitsGoUnseenHaveEveryFunctionSampled) {
  machine.outsiders = true;
  serve(4, {[](std::uint64_t) { return std::vector{Work{0, 0, kMillisecond}}; }});
  account& costs = machine.shared().accounts[control.tracker.targets().at(100).account];
  for (Pid child = 200; child < 400; ++child) {
    machine.processes[child].alive = false;
    control.children.on_fork({100, 100}, child, machine.time_ns);
    costs.inheritors_cpu_ns += kMillisecond;
    trace_for(kMillisecond);
  }
  EXPECT_THAT(sampled, ElementsAre(0, 1, 2, 3));
}

TEST_F(BudgetTest, AHotFunctionThatChangesTenTimesASecondStaysWithinTheLimit) {
  serve(90, {[](std::uint64_t ns) {
          return std::vector<Work>{{ns / (100 * kMillisecond) % 90, 2000, 150}};
        }});
  trace_for(3 * kSecond);
  expect_promise_kept();
}

TEST_F(BudgetTest, ARareRequestOfManySmallCallsIsNotHeldUp) {
  serve(300, {[](std::uint64_t) {
          return std::vector<Work>{
              {0, 0, 700 * kMillisecond}, {9, 1, 1000}, {100, 20000, 600}, {200, 20000, 600}};
        }});
  trace_for(3 * kSecond);
  expect_promise_kept();
  EXPECT_THAT(sampled, ElementsAre(100, 200));
}

TEST_F(BudgetTest, ABroadPatternOnABusyTargetIsAttachedInStepsAndItsCostIsShown) {
  serve(1500, {[](std::uint64_t) {
          std::vector<Work> request;
          for (std::size_t function = 0; function < 1500; function += 50)
            request.push_back({function, 1, 20000});
          return request;
        }});
  trace_for(2 * kSecond);
  expect_promise_kept();
  EXPECT_THAT(sampled, testing::Each(testing::Truly([](FunctionId id) { return id % 50 == 0; })));
  EXPECT_THAT(static_cast<double>(control.gauges.probe_cost_ns) / lost_since_begin_ns,
              testing::AllOf(testing::Ge(1 / 1.5), testing::Le(1.5)));
}

TEST_F(BudgetTest, ATargetWithHundredsOfHotFunctionsIsTracedInTimeAndAllThatIsMissingIsMarked) {
  const std::uint64_t start_ns = machine.time_ns;
  serve(1500, {[](std::uint64_t) {
          std::vector<Work> request;
          for (std::size_t function = 0; function < 1500; function += 2)
            request.push_back({function, 1U << function % 7, 100});
          return request;
        }});
  EXPECT_LT(begin_ns - start_ns, 16 * kSecond);
  trace_for(kMillisecond);
  for (const auto& [id, function] : control.attachments.table().functions())
    EXPECT_TRUE(function->state == FunctionState::on || sampled.contains(id)) << id;
  EXPECT_GE(least_share_kept(), 0.9);
}

// As a database's transaction does, in 60 us.
std::vector<Work> call_every_tenth(std::size_t functions) {
  std::vector<Work> request;
  for (std::size_t function = 0; function < functions; function += 10)
    request.push_back({function, 1, 600000 / functions});
  return request;
}

TEST_F(BudgetTest, TrialsFindTheHotAmongThousandsOfFunctionsAndNoColdOneIsSampled) {
  const std::uint64_t start_ns = machine.time_ns;
  serve(4000, {[](std::uint64_t) { return call_every_tenth(4000); }});
  EXPECT_LT(begin_ns - start_ns, 3500 * kMillisecond);
  trace_for(kMillisecond);
  expect_promise_kept();
  EXPECT_GT(sampled.size(), 390U);
  EXPECT_THAT(sampled, testing::Each(testing::Truly([](FunctionId id) { return id % 10 == 0; })));
}

TEST_F(BudgetTest, AStartThatRunsOutOfTimeShowsTheBusyFunctionsAndTakesARareOneOnceItRuns) {
  constexpr std::size_t kLast = 11999;
  machine.site_cost_ns = 10 * kSiteSwitchNs;
  bool has_rare_call = false;
  serve(kLast + 1, {[&](std::uint64_t) {
          std::vector<Work> request{{0, 1000, 100}, {kLast - 1, 1000, 100}};
          if (std::exchange(has_rare_call, false)) request.push_back({kLast - 2, 1, 100});
          return request;
        }});
  ASSERT_EQ(state_of(kLast - 2), FunctionState::waiting);
  has_rare_call = true;
  bool had_burst = false;
  for (int look = 0; look < 1000; ++look) {
    trace_for(kMillisecond);
    had_burst |= state_of(kLast - 1) == FunctionState::in_burst;
  }
  EXPECT_GT(control.attachments.count_of(FunctionState::waiting), 0U);
  EXPECT_TRUE(had_burst);
  EXPECT_EQ(state_of(kLast - 2), FunctionState::on);
  expect_promise_kept();
}

TEST_F(BudgetTest, FunctionsWithManySitesGoInLast) {
  file.with_many_exits = {0, 1};
  serve(300, {[&](std::uint64_t) {
          EXPECT_LE(machine.probes_at(100, file, 0).size(),
                    machine.probes_at(100, file, std::uint64_t{16} * 299).size());
          return std::vector<Work>{{2, 1, 100 * kMicrosecond}};
        }});
  EXPECT_THAT(machine.probes_at(100, file, 0), testing::SizeIs(1));
}

TEST_F(BudgetTest, ManyProbesComeOutOfABusyTargetWithinTheLimit) {
  serve(12000, {[](std::uint64_t) { return std::vector<Work>{{0, 1, kMillisecond}}; }});
  trace_for(kSecond / 10);
  EXPECT_GT(control.governor.time_to_detach_ns(), kSecond);
  while (control.governor.detach_some())
    machine.pass(std::max(control.governor.due_ns(), machine.time_ns + 1000) - machine.time_ns);
  machine.pass(10 * kMillisecond);
  EXPECT_EQ(machine.probe_count(), 0U);
  expect_promise_kept();
}

TEST_F(BudgetTest, ASlowDetachGivesWayToHasteWhenTheLoadHeatsUp) {
  bool is_hot = false;
  serve(3000, {[&](std::uint64_t) {
          return std::vector{is_hot ? Work{1, 2000, 150} : Work{0, 1, kMillisecond}};
        }});
  is_hot = true;
  const std::uint64_t start_ns = machine.time_ns;
  while (control.governor.detach_some()) machine.pass(kMillisecond);
  EXPECT_LT(machine.time_ns - start_ns, 12 * kMillisecond);
}

TEST_F(BudgetTest, TheLimitHoldsForOneHotWorkerAmongManyBusyOnes) {
  std::vector<Requests> workers(7, [](std::uint64_t) {
    return std::vector<Work>{{0, 1, 10 * kMillisecond}};
  });
  workers.emplace_back([](std::uint64_t) { return std::vector<Work>{{1, 1, 40000}}; });
  serve(4, workers);
  trace_for(2 * kSecond);
  expect_promise_kept();
  EXPECT_THAT(sampled, ElementsAre(1));
}

TEST_F(BudgetTest, AFunctionThatHasCooledIsGivenBack) {
  serve(4, {[](std::uint64_t ns) {
          return std::vector{ns < kSecond / 2 ? Work{1, 2000, 150} : kIdle};
        }});
  trace_for(kSecond / 2);
  EXPECT_NE(state_of(1), FunctionState::on);
  trace_for(2 * kSecond);
  EXPECT_EQ(state_of(1), FunctionState::on);
}

TEST_F(BudgetTest, ARareCallerOfAHotTailCalleeGetsAnotherPlanAndNoMark) {
  file.jumpers = {2};
  serve(4, {[](std::uint64_t ns) { return std::vector{ns == 0 ? kIdle : Work{0, 2000, 150}}; }});
  trace_for(kSecond);
  expect_promise_kept();
  EXPECT_THAT(file.jumpers, IsEmpty());
  EXPECT_THAT(sampled, ElementsAre(0));
}

TEST(Rests, BringWorkDownToItsShare) {
  Rests rests(0.125);
  const auto rest_ms = [&](std::uint64_t now_ms, std::uint64_t cpu_ms) {
    return rests.after_part(now_ms * kMillisecond, cpu_ms * kMillisecond) / kMillisecond;
  };
  EXPECT_EQ(rest_ms(1000, 500), 0U);
  EXPECT_EQ(rest_ms(1030, 510), 50U);
  EXPECT_EQ(rest_ms(1180, 520), 0U);
}

TEST(Choice, PausesTheHottestAndKeepsTheRest) {
  EXPECT_THAT(choose_to_pause({{0, 1}, {1, 600}, {2, 200}}, 770, false), ElementsAre(1, 2));
}

TEST(Choice, ForeseesThatThoseOfASimilarCostWillSpeedUp) {
  const std::vector<FunctionLoad> loads = {{0, 30}, {1, 850}, {2, 220}};
  EXPECT_THAT(choose_to_pause(loads, 800, false), ElementsAre(1));
  EXPECT_THAT(choose_to_pause(loads, 800, true), ElementsAre(1, 2));
}

TEST(Choice, PausesANamedFunctionLast) {
  EXPECT_THAT(choose_to_pause({{0, 50, true}, {1, 40}}, 40, false), ElementsAre(1));
  EXPECT_THAT(choose_to_pause({{0, 7000, true}, {1, 1}}, 6700, true), ElementsAre(0));
}

TEST(Bursts, AreSpacedByTheirCostAndGiveBackWhatCooled) {
  Bursts bursts(0.1);
  bursts.add(0, 0), bursts.add(1, 0);
  const auto finish = [&](std::vector<FunctionLoad> loads, std::uint64_t second) {
    return bursts.finish_turn({std::move(loads), 5 * kMillisecond}, second * kSecond);
  };
  const std::vector<FunctionLoad> crowded = {{0, 4 * kMillisecond}, {1, 0}};
  EXPECT_THAT(finish(crowded, 1), IsEmpty());
  EXPECT_NEAR(*bursts.due_ns() - kSecond, 160 * kMillisecond, kMillisecond);
  // While the other crowds each burst, only a long silence shows that it has cooled.
  for (int burst = 2; burst < 40; ++burst) EXPECT_THAT(finish(crowded, burst), IsEmpty());
  EXPECT_THAT(finish(crowded, 40), ElementsAre(1));
  EXPECT_THAT(finish({{0, 0}}, 41), IsEmpty());
  EXPECT_THAT(finish({{0, 0}}, 42), IsEmpty());
  EXPECT_THAT(finish({{0, 0}}, 43), ElementsAre(0));
}

TEST(Bursts, TakeTurnsOfALimitedSize) {
  Bursts bursts(0.1);
  for (FunctionId id = 0; id < 5; ++id) bursts.add(id, 0);
  const auto sites_of = [](FunctionId id) {
    return id == 3 ? std::nullopt : std::optional<std::size_t>(2);
  };
  EXPECT_THAT(bursts.take_turn(sites_of, 6, 0), ElementsAre(0, 1, 2));
  EXPECT_THAT(bursts.take_turn(sites_of, 6, 0), ElementsAre(4, 0, 1));
}

}  // namespace
}  // namespace utrace::live
