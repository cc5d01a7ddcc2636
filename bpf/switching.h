/* Keeps hot probes from delaying their own removal.
 *
 * To set or remove a site, the kernel locks the process's mappings. A thread that traps just then
 * sleeps, and is woken as the lock's next reader. The next site has to wait until that thread has
 * had a CPU, which on a crowded machine takes 0.1 s, so a hot probe would stay for seconds.
 *
 * Therefore a thread waits in its probe for the millisecond in which utrace switches sites. That
 * time is counted for the budget. */
#ifndef UTRACE_SWITCHING_H
#define UTRACE_SWITCHING_H

#include "brake.h"
#include "repeat.h"
#include "switch_requests.h"

#define SWITCH_CPUS 256
#define SWITCH_LIMIT_NS 5000000ull
#define WAKING_LIMIT_NS 200000ull
#define RWSEM_HAS_WAITERS 2

static struct {
  __u64 count; /* of the switches that are under way */
  __u64 tasks[SWITCHERS];
  /* Waiting has a credit like a thread's, so that one switch after another stops no request. */
  __u64 repaid_at_ns[SWITCH_CPUS];
} switching SEC(".data.switching");

static __always_inline int is_on_cpu(const struct task_struct___queued* task) {
  return bpf_core_field_exists(task->on_cpu) && BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu);
}

static __always_inline int is_lock_being_handed_on(void) {
  const struct mm_struct___locked* memory = (const void*)bpf_get_current_task_btf()->mm;
  return bpf_core_field_exists(memory->mmap_lock.count) &&
         BPF_CORE_READ(memory, mmap_lock.count.counter) == RWSEM_HAS_WAITERS;
}

/* A switcher that is off its CPU is waited for only while it wakes up to take the lock. */
__noinline int is_switch_over(__u64 waking_deadline_ns, __u64 deadline_ns) {
  const __u64 now_ns = bpf_ktime_get_ns();
  if (now_ns > deadline_ns) return 1;
  if (now_ns < waking_deadline_ns && is_lock_being_handed_on()) return 0;
#pragma nounroll
  for (int switcher = 0; switcher < SWITCHERS; switcher++) {
    const __u64 task = *(volatile __u64*)&switching.tasks[switcher];
    if (task && is_on_cpu((const void*)task)) return 0;
  }
  return 1;
}

REPEATED(wait_microseconds, is_switch_over)
REPEATED(wait_milliseconds, wait_microseconds)

__noinline int wait_for_switchers(void) {
  __u64* repaid_at_ns = &switching.repaid_at_ns[bpf_get_smp_processor_id() % SWITCH_CPUS];
  const __u64 start_ns = bpf_ktime_get_ns();
  if (*repaid_at_ns > start_ns + thread_credit_ns * thread_repayment ||
      is_switch_over(start_ns + WAKING_LIMIT_NS, ~0ull))
    return 0;
  wait_milliseconds(start_ns + WAKING_LIMIT_NS, start_ns + SWITCH_LIMIT_NS);
  const __u64 waited_ns = bpf_ktime_get_ns() - start_ns;
  __sync_fetch_and_add(&shared.switch_waits_ns, waited_ns);
  if (*repaid_at_ns < start_ns) *repaid_at_ns = start_ns;
  *repaid_at_ns += waited_ns * thread_repayment;
  return 0;
}

static __always_inline void wait_for_switch(void) {
  if (thread_repayment && switching.count) wait_for_switchers();
}

/* A thread of utrace runs this itself. */
SEC("raw_tp")
int announce_switch(const __u64* request) {
  if (*request == SWITCH_IS_ON) return !is_switch_over(0, ~0ull);
  const int begins = *request & SWITCH_BEGINS;
  __u64* task = &switching.tasks[*request % SWITCHERS];
  if (begins || *task == bpf_get_current_task()) *task = begins ? bpf_get_current_task() : 0;
  __sync_fetch_and_add(&switching.count, begins ? 1 : -1);
  return 1;
}

#endif
