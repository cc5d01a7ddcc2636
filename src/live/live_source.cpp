#include "live/live_source.h"

#include <poll.h>

#include <future>

#include "base/text.h"
#include "base/units.h"
#include "decode/record_decoder.h"
#include "kernel/record_pump.h"
#include "live/controller.h"
#include "live/process_reports.h"
#include "live/sample_source.h"
#include "live/stop_signals.h"
#include "live/watch_rules.h"
#include "process/cpu_share.h"
#include "stacks/snapshot/snapshot.h"

namespace utrace::live {
namespace {

constexpr std::uint64_t kTickNs = 90 * kMillisecond;
constexpr int kCommandPollMs = 10;
constexpr std::uint64_t kRoundsBeforeNote = 20;

// The caller's thread decodes and feeds the sink. The control thread does all else, and takes
// orders through `on_control_thread`.
class LiveSource final : public trace::EventSource, public trace::ProbeControl {
 public:
  LiveSource(RunOptions options, StopSignals signals, Fd order_signal)
      : signals_(std::move(signals)),
        options_(std::move(options)),
        orders_(std::move(order_signal)) {
    options_.command.signal_mask = signals_.earlier_mask();
    if (options_.max_overhead) options_.bpf.brake = thread_brake(*options_.max_overhead);
    // The planning thread calls this too.
    options_.search.progress = [this, show = options_.search.progress](
                                   std::string_view doing, std::size_t done, std::size_t total) {
      rest_if_planning();
      const std::lock_guard lock(progress_mutex_);
      const bool is_interrupted = starting_ && signals_.is_pending();
      return !cancelled_ && !is_interrupted && (!starting_ || !show || show(doing, done, total));
    };
  }

  ~LiveSource() override {
    if (!control_thread_.joinable()) return;
    on_control_thread([&] { leaving_ = true; });
    control_thread_.join();
  }

  Result<> run(trace::EventSink& consumer) override {
    trace::EventSink& sink = options_.on_process ? reports_.emplace(options_, consumer) : consumer;
    control_thread_ = UTRACE_TRY(process::start_thread([this] { control_loop(); }));
    definer_.emplace(sink);
    UTRACE_TRY(on_control_thread([&] { return start(sink); }));
    if (sampler_) sampler_->join(controller_->start_ns());
    decode::DecoderOptions decoding{controller_->start_ns(), options_.follows_forks()};
    if (reports_) {
      decoding.on_process_ready = [this](Pid pid) { reports_->on_process_ready(pid); };
      decoding.on_process_end = [this](Pid pid) { reports_->on_process_end(pid); };
    }
    if (options_.call_sites) decoding.call_sites.emplace(options_.search.debug_files);
    std::optional<decode::KernelStream> stream;
    if (events_)
      decoding.kernel = &stream.emplace(kernel_calls_, events_->functions().skipped, sink);
    trace::EventSink& merged = stream ? *stream : sink;
    std::optional<decode::CallerStacks> callers;
    if (const auto& stacks = options_.bpf.stacks; stacks || options_.watches_goroutines()) {
      decoding.callers = &callers.emplace(options_.search.debug_files,
                                          stacks && stacks->takes_all(), merged, *definer_);
      if (options_.watches_goroutines()) callers->mark_foreign_code();
    }
    decode::RecordDecoder decoder(std::move(decoding), mailbox_, merged);
    merged.on_event(controller_->header());
    process::at_nice(courtesy_.for_chores(),
                     [&] { decoder.advance_to(mailbox_.clock().now_ns()); });
    // A command does not run if its trace has nowhere to go.
    on_control_thread([&, go = !sink.done()] { go ? release_command() : stop({}); });

    kernel::RecordBatch batch;
    for (std::uint64_t next_tick_ns = 0; !batch.last && !sink.done();) {
      pump_->next(batch);
      // After a suspension, the sink must hear that the probes were out before it hears of the
      // time.
      if (atomically(programs_->shared().holding) == 0)
        on_control_thread([&] { stopped_ns_ == 0 ? controller_->heed_suspension() : void(); });
      std::size_t count = 0;
      for (const Bytes record : batch.records) {
        decoder.decode(record);
        if (++count % 64 == 0 && sink.done()) break;
      }
      decoder.advance_to(batch.until_ns);
      if (sampler_) sampler_->read();
      if (const auto misjudged = decoder.take_misjudged(); !misjudged.empty())
        on_control_thread([&] { controller_->stop_probing_callers(misjudged); });
      if (batch.until_ns < next_tick_ns || batch.last) continue;
      next_tick_ns = batch.until_ns + kTickNs;
      if (const Result<> sampled = sampler_ ? sampler_->tick() : Result<>(); !sampled)
        on_control_thread([&] { stop(sampled); });
      tick(sink, batch.until_ns);
    }
    Result<> outcome = on_control_thread([&] {
      stop({});
      return outcome_;
    });
    const std::uint64_t end_ns = mailbox_.clock().now_ns();
    if (batch.last) decoder.advance_to(end_ns);  // for notes on its records
    if (const Result<> ended = end_sampling(sink); outcome) outcome = ended;
    decoder.mark_final_losses(programs_->shared(), batch.last ? stopped_ns_ : end_ns);
    tick(sink, batch.last ? stopped_ns_ : end_ns);
    return outcome;
  }

  ProbeControl* control() override { return this; }

  Result<std::size_t> probe_callees(FunctionId caller) override {
    return change_probes([&](auto done) { controller_->probe_callees(caller, done); });
  }
  Result<std::size_t> unprobe_callees(FunctionId caller) override {
    return change_probes([&](auto done) { controller_->unprobe_callees(caller, done); });
  }

  Result<std::vector<FunctionId>> probe_more(FunctionId beside, More more,
                                             const std::vector<std::uint64_t>& addresses) override {
    using Added = Result<std::vector<FunctionId>>;
    const auto added = std::make_shared<std::promise<Added>>();
    on_control_thread([&] {
      controller_->probe_more(beside, more, addresses,
                              [added](Added ids) { added->set_value(std::move(ids)); });
    });
    return added->get_future().get();
  }
  void unprobe(const std::vector<FunctionId>& functions) override {
    on_control_thread([&] { controller_->unprobe(functions); });
  }

  Result<trace::StackSnapshot> take_stacks(const std::vector<Pid>& pids) override {
    trace::Header unused;
    return stacks::take_snapshot({{.pids = pids}, {.debug_files = options_.search.debug_files}},
                                 unused);
  }

  int exit_status() override {
    for (std::uint64_t round = 0;; ++round) {
      const auto status =
          on_control_thread([&] { return released_ ? command_->exit_status() : 0; });
      if (status) return *status;
      if (round == kRoundsBeforeNote && options_.on_waiting) options_.on_waiting(command_->pid());
      poll(nullptr, 0, kCommandPollMs);
    }
  }

 private:
  template <class Task>
  std::invoke_result_t<Task> on_control_thread(Task task) {
    std::packaged_task<std::invoke_result_t<Task>()> packaged(std::move(task));
    auto result = packaged.get_future();
    std::packaged_task<void()> order([&] { packaged(); });
    auto done = order.get_future();
    orders_.post(std::move(order));
    done.wait();
    return result.get();
  }

  template <class Change>
  Result<std::size_t> change_probes(const Change& change) {
    const auto changed = std::make_shared<std::promise<Result<std::size_t>>>();
    on_control_thread([&] {
      change([changed](const Result<std::size_t>& count) { changed->set_value(count); });
    });
    return changed->get_future().get();
  }

  void tick(trace::EventSink& sink, std::uint64_t time_ns) {
    last_tick_ns_ = std::max(last_tick_ns_, time_ns - std::min(time_ns, controller_->start_ns()));
    const trace::Tick sampling = sampler_ ? sampler_->last_tick() : trace::Tick{};
    sink.on_event(trace::Tick{last_tick_ns_, atomically(programs_->shared().losses),
                              gauges_.probe_cost_ns + sampling.probe_cost_ns,
                              gauges_.overhead_ppm + sampling.overhead_ppm});
  }

  Result<> end_sampling(trace::EventSink& sink) {
    if (!sampler_) return {};
    UTRACE_TRY(sampler_->end());
    if (const std::uint64_t lost = sampler_->last_tick().lost_events) {
      sink.on_event(trace::Note{fmt::format(
          "{} of stacks did not fit in the buffer, so some time is unexplained: raise -m",
          counted(lost, "sample"))});
    }
    return {};
  }

  // The planning thread is the only one that reports progress at less than the highest priority.
  void rest_if_planning() {
    if (planning_rests_ && starting_ && getpriority(PRIO_PROCESS, 0) > PRIO_MIN)
      planning_rests_->take();
  }

  // The rest runs on the control thread.

  void control_loop() {
    const std::array<int, 2> fds = {orders_.fd(), signals_.fd()};
    while (!leaving_) {
      if (controller_ && stopped_ns_ == 0 && (released_ || !command_)) {
        const Result<bool> going = controller_->step(fds);
        if (!going || !*going) stop(going ? Result<>() : Failure(going.error()));
      } else {
        std::array<pollfd, 2> watched = {{{fds[0], POLLIN, 0}, {fds[1], POLLIN, 0}}};
        const auto wait_ms = controller_ ? controller_->detach_some() : std::nullopt;
        poll(watched.data(), watched.size(), wait_ms.value_or(-1));
      }
      if (const auto request = signals_.take(); request && controller_) {
        if (command_ && !request->from_terminal) command_->send(request->signal);
        release_command();  // if it is still held, the signal is the first thing that it meets
        stop({});
      }
      for (std::packaged_task<void()>& order : orders_.take()) order();
    }
    cancel_planning();
    // A second signal still ends utrace on the spot.
    while (const auto wait_ms = controller_ ? controller_->detach_some() : std::nullopt) {
      poll(nullptr, 0, *wait_ms);
      signals_.take();
    }
    process::at_nice(courtesy_.for_chores(), [&] { controller_.reset(); });
    command_.reset();
  }

  Result<> prepare_sampler(const std::vector<process::Process>& targets, trace::EventSink& sink) {
    std::vector<process::Process> processes;
    for (const process::Process& target : targets) {
      if (auto process = process::Process::open(target.pid()))
        processes.push_back(std::move(*process));
    }
    sampler_ = UTRACE_TRY(
        stacks::Sampler::create(sampler_options(options_), std::move(processes), sink, *definer_));
    return {};
  }

  Result<> start(trace::EventSink& sink) {
    ProcessPlanner planner = UTRACE_TRY(ProcessPlanner::create(options_));
    // The controller finds those that are watched for.
    const process::TargetChoice& choice = options_.targets;
    std::vector<process::Process> processes = UTRACE_TRY(process::open_targets(
        choice.is_watched() ? process::TargetChoice{.pids = choice.pids} : choice));
    const Courtesy& courtesy = courtesy_ = choose_courtesy(processes, options_.max_overhead);
    if (courtesy.share) planning_rests_.emplace(*courtesy.share);
    std::optional<Rests> loading_rests = planning_rests_;
    if (loading_rests) loading_rests->take();
    programs_ = UTRACE_TRY(process::at_nice(
        courtesy.starting, [&] { return kernel::BpfPrograms::load(bpf_options(options_)); }));
    if (loading_rests) loading_rests->take();
    if (options_.kernel_events.needs_programs()) {
      events_ = UTRACE_TRY(
          kernel::EventProbes::attach(options_.kernel_events, options_.search.match, *programs_));
      kernel_calls_ = decode::kernel_calls(options_.kernel_events.watched.system_calls,
                                           events_->functions().traced);
    }
    if (!options_.command.words.empty()) {
      command_.emplace(UTRACE_TRY(process::Command::start(options_.command)));
      processes.push_back(UTRACE_TRY(process::Process::open(command_->pid())));
    }
    if (options_.kernel_events.watched.activities) UTRACE_TRY(prepare_sampler(processes, sink));
    pump_ = UTRACE_TRY(kernel::RecordPump::start(*programs_, options_.bpf.ring_bytes));
    auto controller = UTRACE_TRY(
        Controller::create({options_, *programs_, mailbox_, gauges_, command_,
                            events_ ? &*events_ : nullptr, kernel_calls_.size(), courtesy},
                           std::move(planner), std::move(processes)));
    Result<> started = attach(*controller);
    if (started) started = controller->begin();
    {
      const std::lock_guard lock(progress_mutex_);
      starting_ = false;
    }
    if (options_.on_started) options_.on_started();
    signals_.take();
    if (signals_.requested()) started = fail("interrupted before the probes were live");
    started ? void(controller_ = std::move(controller)) : cancel_planning();
    return started;
  }

  Result<> attach(Controller& controller) {
    const int signal_fd = signals_.fd();
    while (!controller.is_ready() && !signals_.is_pending()) {
      UTRACE_TRY(controller.step({&signal_fd, 1}));
      const auto [done, total] = controller.progress();
      if (done > 0) options_.search.progress("attaching", done, total);
    }
    return signals_.is_pending() ? Result<>(fail("interrupted")) : Result<>();
  }

  void cancel_planning() {
    const std::lock_guard lock(progress_mutex_);
    cancelled_ = true;
  }

  void release_command() {
    if (!command_ || released_ || stopped_ns_ != 0) return;
    command_->release();
    released_ = true;
  }

  void stop(Result<> outcome) {
    if (stopped_ns_ != 0) return;
    outcome_ = std::move(outcome);
    cancel_planning();
    controller_->stop();
    stopped_ns_ = mailbox_.clock().now_ns();
    pump_->finish();
  }

  StopSignals signals_;
  RunOptions options_;
  decode::Mailbox mailbox_;
  CostGauges gauges_;
  std::optional<kernel::BpfPrograms> programs_;
  std::optional<kernel::EventProbes> events_;
  std::vector<trace::FunctionInfo> kernel_calls_;
  std::unique_ptr<kernel::RecordPump> pump_;
  std::optional<process::Command> command_;
  std::unique_ptr<Controller> controller_;
  std::optional<ProcessReports> reports_;
  std::optional<trace::StackDefiner> definer_;
  Courtesy courtesy_;
  std::optional<Rests> planning_rests_;
  std::unique_ptr<stacks::Sampler> sampler_;  // once it is made, only the caller's thread uses it
  Result<> outcome_;
  std::uint64_t stopped_ns_ = 0;
  std::uint64_t last_tick_ns_ = 0;
  bool released_ = false;
  bool leaving_ = false;

  std::mutex progress_mutex_;
  std::atomic<bool> starting_ = true;
  bool cancelled_ = false;

  Inbox<std::packaged_task<void()>> orders_;
  std::thread control_thread_;
};

}  // namespace

Result<std::unique_ptr<trace::EventSource>> open_live_source(RunOptions options) {
  options.command.allowances = UTRACE_TRY(process::raise_allowances());
  Fd order_signal = UTRACE_TRY(new_signal());
  StopSignals signals =
      UTRACE_TRY(options.remote ? StopSignals::stand_in(options.remote->stop_signal())
                                : StopSignals::take_over());
  return std::make_unique<LiveSource>(std::move(options), std::move(signals),
                                      std::move(order_signal));
}

}  // namespace utrace::live
