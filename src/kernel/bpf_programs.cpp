#include "kernel/bpf_programs.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/file.h"
#include "base/units.h"
#include "kernel/link.h"
#include "process/cpu_share.h"
#include "utrace.skel.h"

namespace utrace::kernel {
namespace {

constexpr ino_t kInitialPidNamespace = 0xeffffffc;
// They take a kilobyte each.
constexpr std::uint32_t kMostPreallocatedCaptures = 8192;

std::uint32_t usual_ring_count() {
  constexpr unsigned kCpusOfRing = 16;
  constexpr unsigned kMostUsualRings = 8;
  return std::clamp((process::cpu_count() + kCpusOfRing - 1) / kCpusOfRing, 1U, kMostUsualRings);
}

Failure explain_load_failure(int error) {
  if (error == EPERM) {
    return Failure(Error{
        "no permission to load BPF programs: run utrace with sudo (see utrace doctor)", error});
  }
  if (error == EMFILE || error == ENFILE)
    return system_failure(error, "cannot load the BPF programs");
  if (is_too_old()) return fail("this kernel is too old: use Linux 5.15 or later");
  if (access("/sys/kernel/btf/vmlinux", R_OK) != 0) {
    return fail(
        "the kernel has no /sys/kernel/btf/vmlinux: mount /sys, or use a kernel built with BTF");
  }
  // libbpf gives this for any failure to read that file, and it is there.
  if (error == ESRCH) return system_failure(ENOMEM, "cannot read the kernel's BTF");
  if (error == ENOMEM)
    return fail("the kernel has no memory for the ring buffer: try a smaller -m");
  return system_failure(error, "cannot load the BPF programs (UTRACE_BPF_LOG=1 shows why)");
}

Result<Fd> create_action_page() {
  Fd page(bpf_map_create(BPF_MAP_TYPE_ARRAY, "actions", sizeof(std::uint32_t), sizeof(site_action),
                         ACTIONS_OF_PAGE, nullptr));
  if (!page) return fail_errno("cannot give the kernel the table of probes");
  return page;
}

void choose_stacks(utrace_bpf& skeleton, const StackChoice& choice) {
  skeleton.rodata->takes_stacks = 1;
  skeleton.rodata->stacks_of_failures = choice.failed;
  if (choice.least_ns == 0) return;
  // The choice is made a moment before the exit is stamped.
  const std::uint64_t margin_ns = choice.least_ns / 16 + kMicrosecond;
  skeleton.rodata->stacks_from_ns = std::max(choice.least_ns, margin_ns + 1) - margin_ns;
  bpf_map__set_max_entries(skeleton.maps.open_frames, OPEN_FRAME_CELLS);
}

}  // namespace

void BpfPrograms::release(utrace_bpf* skeleton) { utrace_bpf__destroy(skeleton); }

Result<> BpfPrograms::add_rings(std::uint64_t bytes) {
  record_rings_ = {bpf_map__fd(skeleton_->maps.records)};
  // The programs take `records` where they find no entry, so the first is left empty.
  for (std::uint32_t index = 1; index < skeleton_->rodata->ring_count; ++index) {
    const int ring =
        more_rings_
            .emplace_back(bpf_map_create(BPF_MAP_TYPE_RINGBUF, "records", 0, 0, bytes, nullptr))
            .get();
    if (ring < 0 ||
        bpf_map_update_elem(bpf_map__fd(skeleton_->maps.rings), &index, &ring, BPF_ANY) != 0)
      return explain_load_failure(errno);
    record_rings_.push_back(ring);
  }
  return {};
}

Result<> BpfPrograms::add_action_page(Fd page) {
  const std::uint32_t index = action_pages_.size();
  const int added = page.get();
  if (bpf_map_update_elem(bpf_map__fd(skeleton_->maps.action_pages), &index, &added, BPF_ANY) != 0)
    return fail_errno("cannot give the kernel the table of probes");
  action_pages_.push_back(std::move(page));
  return {};
}

void BpfPrograms::adapt_to_kernel() {
  const auto& programs = skeleton_->progs;
  const bool spins = !features_.uprobes_can_sleep;
  skeleton_->rodata->gives_way = spins;
  bpf_program__set_autoload(programs.on_hook, !spins);
  for (bpf_program* program :
       {programs.spin_at_hook, programs.introduce_keeper, programs.has_stood_still}) {
    bpf_program__set_autoload(program, spins);
    bpf_program__set_autoattach(program, false);
  }
  for (bpf_program* program : {programs.on_hit, programs.on_hook}) {
    bpf_program__set_autoattach(program, false);
    if (link_kind_ == LinkKind::multi)
      bpf_program__set_expected_attach_type(program, static_cast<bpf_attach_type>(kUprobeMulti));
  }
  if (features_.maps_can_grow) return;
  bpf_map__set_map_flags(skeleton_->maps.capture_programs, 0);
  bpf_map__set_max_entries(skeleton_->maps.capture_programs, kMostPreallocatedCaptures);
}

Result<> BpfPrograms::load_skeleton(const BpfOptions& options) {
  skeleton_.reset(utrace_bpf__open());
  utrace_bpf* skeleton = skeleton_.get();
  if (skeleton == nullptr) return explain_load_failure(errno);

  struct stat own_namespace {};
  if (stat("/proc/self/ns/pid", &own_namespace) != 0 || !process::read_status(getpid())) {
    return fail("/proc does not show utrace's own PID namespace: mount a proc file system for it");
  }
  if (own_namespace.st_ino != kInitialPidNamespace)
    skeleton->rodata->pid_namespace = own_namespace.st_ino;
  skeleton->rodata->wake_bytes = options.ring_bytes / 8;
  skeleton->rodata->ring_count = options.rings.value_or(usual_ring_count());
  skeleton->rodata->follow_children = options.follow_children;
  skeleton->rodata->watches_names = options.watches_names;
  skeleton->rodata->leaves_at_exec = options.leaves_at_exec;
  bpf_program__set_autoload(skeleton->progs.on_start, options.watches_names);
  if (options.watches_names) {
    bpf_map__set_max_entries(skeleton->maps.shared_programs, MAX_WATCHED);
    bpf_map__set_max_entries(skeleton->maps.watched_names, MAX_WATCHED);
  }
  skeleton->rodata->thread_repayment = options.brake.repayment;
  skeleton->rodata->thread_credit_ns = options.brake.credit_ns;
  skeleton->rodata->thread_refund_ns = options.brake.refund_ns;
  bpf_program__set_autoload(skeleton->progs.announce_switch, options.brake.repayment != 0);
  bpf_program__set_autoattach(skeleton->progs.announce_switch, false);
  bpf_map__set_max_entries(skeleton->maps.records, options.ring_bytes);
  Fd first_page = UTRACE_TRY(create_action_page());
  bpf_map__set_inner_map_fd(skeleton->maps.action_pages, first_page.get());
  if (options.stacks) choose_stacks(*skeleton, *options.stacks);
  if (options.counters != 0) {
    skeleton->rodata->counter_count = options.counters;
    bpf_map__set_max_entries(skeleton->maps.cpu_counters,
                             options.counters * libbpf_num_possible_cpus());
    bpf_map__set_max_entries(skeleton->maps.thread_counters, MAX_COUNTED_THREADS);
  }
  adapt_to_kernel();
  if (const int error = utrace_bpf__load(skeleton)) return explain_load_failure(-error);
  UTRACE_TRY(add_rings(options.ring_bytes));
  UTRACE_TRY(add_action_page(std::move(first_page)));
  if (const int error = utrace_bpf__attach(skeleton)) return explain_load_failure(-error);
  return {};
}

Result<BpfPrograms> BpfPrograms::load(const BpfOptions& options) {
  if (std::getenv("UTRACE_BPF_LOG") == nullptr) libbpf_set_print(nullptr);
  Result<KernelFeatures> features = KernelFeatures::find();
  if (!features) return explain_load_failure(features.error().system_error);
  const bool has_multi_links = features->multi_link_problem.empty();
  if (options.links == LinkKind::multi && !has_multi_links)
    return fail("{}: leave out --links multi", features->multi_link_problem);
  BpfPrograms programs;
  programs.features_ = std::move(*features);
  if (options.links == LinkKind::perf || !has_multi_links) programs.link_kind_ = LinkKind::perf;
  UTRACE_TRY(programs.load_skeleton(options));
  return programs;
}

int BpfPrograms::hit_program() const { return bpf_program__fd(skeleton_->progs.on_hit); }
int BpfPrograms::hook_program() const {
  const auto& programs = skeleton_->progs;
  return bpf_program__fd(features_.uprobes_can_sleep ? programs.on_hook : programs.spin_at_hook);
}
int BpfPrograms::introducing_program() const {
  return bpf_program__fd(skeleton_->progs.introduce_keeper);
}
int BpfPrograms::standstill_program() const {
  return bpf_program__fd(skeleton_->progs.has_stood_still);
}
int BpfPrograms::announcing_program() const {
  return bpf_program__fd(skeleton_->progs.announce_switch);
}
int BpfPrograms::alerts_ring() const { return bpf_map__fd(skeleton_->maps.alerts); }
int BpfPrograms::holds_ring() const { return bpf_map__fd(skeleton_->maps.holds); }
int BpfPrograms::targets_map() const { return bpf_map__fd(skeleton_->maps.targets); }
int BpfPrograms::shared_programs_map() const {
  return bpf_map__fd(skeleton_->maps.shared_programs);
}
int BpfPrograms::watched_names_map() const { return bpf_map__fd(skeleton_->maps.watched_names); }
shared_state& BpfPrograms::shared() const { return skeleton_->bss->shared; }

MainObject BpfPrograms::main_object() const {
  const auto& maps = skeleton_->maps;
  return {skeleton_->rodata->pid_namespace, skeleton_->rodata->wake_bytes,
          skeleton_->rodata->ring_count,    bpf_map__fd(maps.bss),
          bpf_map__fd(maps.rings),          bpf_map__fd(maps.cpu_counters),
          bpf_map__fd(maps.thread_counters)};
}

Result<> BpfPrograms::set_actions(std::span<const std::uint32_t> ids,
                                  std::span<const site_action> actions) {
  while (!ids.empty()) {
    const std::uint32_t page = ids.front() / ACTIONS_OF_PAGE;
    while (action_pages_.size() <= page)
      UTRACE_TRY(add_action_page(UTRACE_TRY(create_action_page())));
    std::vector<std::uint32_t> indexes;
    while (indexes.size() < ids.size() && ids[indexes.size()] / ACTIONS_OF_PAGE == page)
      indexes.push_back(ids[indexes.size()] % ACTIONS_OF_PAGE);
    std::uint32_t count = indexes.size();
    if (bpf_map_update_batch(action_pages_[page].get(), indexes.data(), actions.data(), &count,
                             nullptr) != 0)
      return fail_errno("cannot give the kernel the table of probes");
    ids = ids.subspan(indexes.size());
    actions = actions.subspan(indexes.size());
  }
  return {};
}

Result<> BpfPrograms::set_capture_program(std::uint32_t id, const capture_program& program) {
  if (bpf_map_update_elem(bpf_map__fd(skeleton_->maps.capture_programs), &id, &program, BPF_ANY) !=
      0) {
    if (errno == E2BIG && !features_.maps_can_grow) {
      return fail(
          "the functions and errors have more than {} different ways to read their values, which "
          "is this kernel's limit: narrow -F, or use Linux 6.1 or later",
          kMostPreallocatedCaptures);
    }
    return fail_errno("cannot describe the values to the kernel");
  }
  return {};
}

void BpfPrograms::erase_capture_program(std::uint32_t id) {
  bpf_map_delete_elem(bpf_map__fd(skeleton_->maps.capture_programs), &id);
}

Result<> BpfPrograms::add_target(Pid pid, std::uint16_t account) {
  target traced{};
  bpf_map_lookup_elem(targets_map(), &pid, &traced);  // a child is there already
  traced = {TARGET_TRACED, 0, account, traced.program, 0, traced.shared_program};
  if (bpf_map_update_elem(targets_map(), &pid, &traced, BPF_ANY) != 0) {
    return fail_errno("cannot watch process {}", pid);
  }
  return {};
}

void BpfPrograms::set_shared_program(Pid pid, std::uint16_t account) {
  target traced{};
  if (bpf_map_lookup_elem(targets_map(), &pid, &traced) != 0) return;
  traced.shared_program = account;
  bpf_map_update_elem(targets_map(), &pid, &traced, BPF_EXIST);
}

bool BpfPrograms::has_target(Pid pid) const {
  target found{};
  return bpf_map_lookup_elem(targets_map(), &pid, &found) == 0;
}

std::uint64_t BpfPrograms::skipped_runs() const { return skipped_runs_of(*skeleton_->obj); }

bool run_program(int program, std::uint64_t argument) {
  bpf_test_run_opts run;
  std::memset(&run, 0, sizeof run);  // libbpf refuses options whose padding is not zero
  run.sz = sizeof run;
  run.ctx_in = &argument;
  run.ctx_size_in = sizeof argument;
  return program >= 0 && bpf_prog_test_run_opts(program, &run) == 0 && run.retval != 0;
}

std::uint64_t skipped_runs_of(const bpf_object& programs) {
  std::uint64_t skipped = 0;
  for (bpf_program* program = nullptr; (program = bpf_object__next_program(&programs, program));) {
    bpf_prog_info info{};
    std::uint32_t size = sizeof info;
    if (bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &size) == 0)
      skipped += info.recursion_misses;
  }
  return skipped;
}

void BpfPrograms::book_inheritor(Pid pid) {
  target child{};
  if (bpf_map_lookup_elem(targets_map(), &pid, &child) != 0 || child.role != TARGET_INHERITOR)
    return;
  const auto living = process::Process::open(pid);
  const std::uint64_t cpu_ns = living ? living->cpu_time_ns() : 0;
  account& payer = shared().accounts[child.account];
  atomically(payer.children_cpu_ns) += cpu_ns;
  atomically(payer.inheritors_cpu_ns) += cpu_ns;
}

bool BpfPrograms::remove_target(Pid pid) { return bpf_map_delete_elem(targets_map(), &pid) == 0; }

}  // namespace utrace::kernel
