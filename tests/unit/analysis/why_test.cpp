#include <gmock/gmock.h>

#include <random>

#include "analysis/why/handler_choice.h"
#include "analysis/why/investigator.h"
#include "analysis/why/lock_waits.h"
#include "script.h"
#include "trace/stack_definer.h"

namespace utrace::analysis::why {
namespace {

using Did = trace::Activity::Kind;
using Verdict = Diagnosis::Verdict;
using Names = std::vector<std::string>;
using testing::ElementsAre;

// A made-up service, with a timer that samples it each millisecond.
class MadeUpService : trace::EventSink {
 public:
  static constexpr trace::ThreadId kWorker = {1, 1};

  scripted::Script script;

  // Outermost first. Names that start with "lib" are foreign.
  trace::StackId stack(const Names& names) {
    trace::Backtrace stack;
    for (auto name = names.rbegin(); name != names.rend(); ++name)
      stack.frames.push_back({.name = *name, .foreign = name->starts_with("lib")});
    return definer_.define(stack);
  }

  void work(const Names& path, std::uint64_t us) {
    for (std::uint64_t tick_us = now_us_ / 1003 * 1003 + 1003; tick_us <= now_us_ + us;
         tick_us += 1003) {
      script.add(trace::Activity{.time_ns = tick_us * 1000 - 1,
                                 .thread = kWorker,
                                 .weight_ns = 1'003'000,
                                 .stack = stack(path)});
    }
    pass(us);
  }

  void wait(std::uint64_t us, trace::Activity wait) {
    pass(us);
    wait.thread = kWorker;
    waited(us, 0, std::move(wait));
  }

  // For a wait that ended `ago_us` before now.
  void waited(std::uint64_t us, std::uint64_t ago_us, trace::Activity wait) {
    wait.time_ns = (now_us_ - ago_us) * 1000;
    wait.duration_ns = wait.weight_ns = us * 1000;
    script.add(std::move(wait));
  }

  template <class Body>
  void serve(int calls, const Body& body) {
    for (int call = 1; call <= calls; ++call) {
      script.enter("handle");
      work({"main", "handle", "decoy"}, 300);
      script.leave(body(call));
      pass(17);
      if (call % 50 == 0) script.tick();
    }
  }

  Diagnosis ask(Question question = {}) {
    Diagnosis result;
    Investigator investigator(catalog_, nullptr,
                              {.question = question, .on_result = [&](const Diagnosis& found) {
                                 result = found;
                                 return Result<>();
                               }});
    EXPECT_TRUE(script.play(catalog_, investigator));
    return result;
  }

  void pass(std::uint64_t us) {
    now_us_ += us;
    script.wait_us(us);
  }

 private:
  void on_event(const trace::Event& event) override { script.add(event); }
  Result<> finish() override { return {}; }

  trace::StackDefiner definer_{*this};
  trace::Catalog catalog_;
  std::uint64_t now_us_ = 0;
};

Names names_of(const Path& path) {
  Names names;
  for (const Step& step : path) names.push_back(step.name);
  return names;
}

TEST(WhyStatistics, FishersTestGivesTheExactChance) {
  EXPECT_NEAR(chance_of({4, 4}, {0, 4}), 1.0 / 70, 1e-12);
  EXPECT_NEAR(chance_of({3, 4}, {1, 4}), 17.0 / 70, 1e-12);
  EXPECT_NEAR(chance_of({0, 4}, {2, 4}), 1, 1e-12);
  EXPECT_FALSE(stands_out({2, 2}, {0, 100'000}, 1));
  EXPECT_TRUE(stands_out({3, 3}, {0, 100}, 10));
  EXPECT_FALSE(stands_out({3, 3}, {0, 100}, 1000));
}

TEST(WhyStatistics, CountsThatWereCutShortDoNotPullTheMedianDown) {
  EXPECT_EQ(median_count({{4}, {1}, {3}, {2}}), Count{2});
  EXPECT_EQ(median_count({{25, true}, {30, true}, {80, true}, {330}, {340}, {350}}), Count{340});
  EXPECT_EQ(median_count({{10}, {25, true}, {90, true}}), (Count{90, true}));
  EXPECT_EQ(median_count({}), Count{});
}

TEST(Why, RareWorkOutranksTheFunctionThatTakesMostOfAllTime) {
  MadeUpService service;
  service.serve(3000, [&](int call) {
    if (call % 500 == 0) service.work({"main", "handle", "outer", "inner", "libc_sort"}, 8000);
    return 0;
  });
  const Diagnosis diagnosis = service.ask();
  EXPECT_EQ(diagnosis.slow_calls, 6U);
  ASSERT_EQ(diagnosis.causes.size(), 1U);
  EXPECT_THAT(names_of(diagnosis.causes[0].path), ElementsAre("handle", "outer", "inner"));
  EXPECT_EQ(diagnosis.causes[0].library, "libc_sort");
  EXPECT_GT(diagnosis.causes[0].share, 0.8);
}

TEST(Why, TwoFaultsAreRankedByTheirExcess) {
  MadeUpService service;
  service.serve(2000, [&](int call) {
    if (call % 100 == 0) service.work({"handle", "sort"}, 5000);
    if (call % 100 == 50)
      service.wait(10'000, {.kind = Did::blocked,
                            .stack = service.stack({"handle", "save"}),
                            .reason = "fsync",
                            .object = "/log"});
    return 0;
  });
  const Diagnosis diagnosis = service.ask();
  ASSERT_EQ(diagnosis.causes.size(), 2U);
  EXPECT_EQ(diagnosis.causes[0].object, "/log");
  EXPECT_NEAR(diagnosis.causes[0].share, 0.67, 0.05);
  EXPECT_EQ(diagnosis.causes[1].path.back().name, "sort");
}

TEST(Why, ProbesTellManyShortCallsFromALongOne) {
  for (const bool many : {true, false}) {
    MadeUpService service;
    service.serve(1000, [&](int call) {
      const bool is_rare = call % 100 == 0;
      for (int round = 0; round < (is_rare && many ? 200 : 1); ++round) {
        service.script.enter("query");
        service.work({"handle", "query", "scan"}, is_rare && !many ? 8000 : 40);
        service.script.leave();
      }
      return 0;
    });
    const Cause cause = service.ask().causes.at(0);
    EXPECT_EQ(cause.kind, many ? Cause::Kind::calls : Cause::Kind::cpu);
    EXPECT_EQ(cause.path.back().name, many ? "query" : "scan");
  }
}

TEST(Why, TheHolderIsFoundBehindTheWaiterThatWokeUs) {
  MadeUpService service;
  const trace::StackId locking = service.stack({"handle", "reserve", "libc_mutex_lock"});
  const trace::Party waiter{{1, 2}, 0, "worker"};
  const trace::Party janitor{{1, 3}, 0, "janitor"};
  service.serve(1000, [&](int call) {
    if (call % 100 != 0) return 0;
    service.wait(9000,
                 {.kind = Did::blocked, .stack = locking, .reason = "futex", .other = waiter});
    service.waited(9500, 20,
                   {.thread = waiter.thread,
                    .kind = Did::blocked,
                    .stack = locking,
                    .reason = "futex",
                    .other = janitor});
    service.waited(12'000, 40,
                   {.thread = janitor.thread,
                    .kind = Did::blocked,
                    .stack = service.stack({"rebuild"}),
                    .reason = "fsync"});
    return 0;
  });
  const Cause cause = service.ask().causes.at(0);
  EXPECT_EQ(cause.kind, Cause::Kind::lock);
  ASSERT_TRUE(cause.culprit);
  EXPECT_EQ(cause.culprit->party.name, "janitor");
  EXPECT_THAT(names_of(cause.culprit->path), ElementsAre("rebuild"));
  EXPECT_EQ(cause.culprit->reason, "fsync");
}

TEST(Why, OnlyNamesOfLocksMakeAWaitALocks) {
  const auto is_lock = [](const Names& innermost_first) {
    std::deque<trace::KnownFrame> frames;
    trace::KnownStack stack;
    for (const std::string& name : innermost_first)
      stack.frames.push_back(
          &frames.emplace_back(trace::KnownFrame{{.name = name, .foreign = true}}));
    return is_lock_wait(&stack, {.reason = "futex"});
  };
  EXPECT_TRUE(is_lock({"futex_wait", "__lll_lock_wait"}));
  EXPECT_TRUE(is_lock({"syscall", "<std::sys::Mutex>::lock_contended"}));
  EXPECT_FALSE(is_lock({"pthread_cond_wait", "std::unique_lock<std::mutex>::wait"}));
  EXPECT_FALSE(is_lock({"std::sync::Condvar::wait<std::sync::MutexGuard<u8>>"}));
  EXPECT_FALSE(is_lock({"clock_wait", "block_on"}));
}

TEST(Why, WaitsForACpuCountByWhoHadIt) {
  const auto ask = [](Did kind, trace::ThreadId rival, int one_in) {
    MadeUpService service;
    service.serve(2000, [&](int call) {
      if (call % one_in == 0) service.wait(3000, {.kind = kind, .other = {rival, 0, "rival"}});
      return 0;
    });
    return service.ask();
  };
  const Diagnosis seldom = ask(Did::runnable, {9, 9}, 200);
  EXPECT_EQ(seldom.verdict, Verdict::no_difference);
  EXPECT_EQ(seldom.delayed_calls, 10U);
  EXPECT_TRUE(ask(Did::runnable, {9, 9}, 20).causes.at(0).is_background);
  EXPECT_EQ(ask(Did::runnable, {1, 2}, 200).causes.at(0).kind, Cause::Kind::runnable);
  EXPECT_TRUE(ask(Did::throttled, {}, 200).causes.at(0).throttled);
  EXPECT_EQ(ask(Did::observed, {}, 20).slow_calls, 0U);
}

TEST(Why, TimeThatNoCodeTookIsBlamedOnNone) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    std::mt19937 random(seed);
    MadeUpService service;
    service.serve(1000, [&](int) {
      service.work({"handle", random() % 2 == 0 ? "left" : "right"}, random() % 200);
      if (random() % 50 == 0) service.pass(1000 + random() % 5000);
      return 0;
    });
    EXPECT_EQ(service.ask().verdict, Verdict::unexplained) << seed;
  }
}

TEST(Why, TwoSlowCallsGiveALeadAndNoCause) {
  MadeUpService service;
  service.serve(1000, [&](int call) {
    if (call % 500 == 0) service.work({"handle", "sort"}, 50'000);
    return 0;
  });
  const Diagnosis diagnosis = service.ask();
  EXPECT_EQ(diagnosis.verdict, Verdict::too_few_calls);
  EXPECT_TRUE(diagnosis.causes.empty());
  ASSERT_TRUE(diagnosis.lead);
  EXPECT_EQ(diagnosis.lead->path.back().name, "sort");
}

TEST(Why, FailuresAreSplitAmongTheirInnermostCauses) {
  MadeUpService service;
  service.serve(6000, [&](int call) {
    const bool declined = call % 40 == 0;
    const bool invalid = call % 120 == 1;
    service.script.call("cache", 0, call % 3 == 0 ? -2 : 0).call("validate", 0, invalid ? -22 : 0);
    if (invalid) return -1;
    service.script.enter("charge").call("bank", 0, declined ? -13 : 0).leave(declined ? -5 : 0);
    service.pass(100);
    if (declined) service.script.call("clean_up", 0, -9);
    return declined ? -1 : 0;
  });
  const std::vector<Cause> causes = service.ask({.errors = true}).causes;
  ASSERT_EQ(causes.size(), 2U);
  EXPECT_THAT(names_of(causes[0].path), ElementsAre("handle", "charge", "bank"));
  EXPECT_EQ(causes[0].result, "-13");
  EXPECT_NEAR(causes[0].share, 0.75, 1e-9);
  EXPECT_THAT(names_of(causes[1].path), ElementsAre("handle", "validate"));
}

TEST(Why, ACalleeThatWasNotWatchedLeavesTheOriginOpen) {
  MadeUpService service;
  service.serve(3000, [&](int call) {
    if (call == 1500) service.script.define({.name = "bank", .on_request = true}).pause("bank");
    service.script.call("charge", 0, call % 40 == 0 ? -5 : 0);
    return call % 40 == 0 ? -1 : 0;
  });
  const Cause cause = service.ask({.errors = true}).causes.at(0);
  EXPECT_EQ(cause.path.back().name, "charge");
  EXPECT_TRUE(cause.may_lie_deeper);
}

TEST(WhyHandler, IsTheOutermostThatReturnsOftenAndNoBatchOrBackgroundJob) {
  const std::vector<Candidate> candidates = {{"main", 0.4, {}, 0},
                                             {"rebuild", 0.6, {}, 8},
                                             {"batch", 0.4, {"main"}, 4},
                                             {"handle", 0.38, {"batch", "main"}, 900},
                                             {"hash", 0.3, {"handle", "batch", "main"}, 90'000}};
  EXPECT_EQ(choose_handler(candidates)->name, "handle");
  EXPECT_EQ(choose_handler({{"main", 1, {}, 0}}), nullptr);
}

}  // namespace
}  // namespace utrace::analysis::why
