/* The targets' threads and processes as they start, change and end. */
#ifndef UTRACE_TASKS_H
#define UTRACE_TASKS_H

#include "ring.h"
#include "targets.h"

#define HOLD_LIMIT_NS 1000000000ull
#define MAX_LOOPS (1 << 23)

const volatile __u8 follow_children = 0;

/* What the probes must adapt to. `records` will not do: it stalls whenever the output does. */
struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 256 << 10);
} alerts SEC(".maps");

static __noinline int tell_reader(__u8 kind, __u32 detail, const char* name) {
  struct task_record* record = reserve(current_ids(), sizeof(*record), kind, detail);
  if (!record) return 0;
  record->header.time_ns = bpf_ktime_get_ns();
  bpf_probe_read_kernel_str(record->name, sizeof(record->name), name);
  submit(&record->header);
  return 0;
}

static __noinline int alert(__u8 kind, __u32 detail) {
  struct record_header* header = bpf_ringbuf_reserve(&alerts, sizeof(*header), 0);
  header = stamp(header, current_ids(), kind, detail);
  if (!header) return 0;
  header->time_ns = bpf_ktime_get_ns();
  bpf_ringbuf_submit(header, 0);
  return 1;
}

SEC("tp_btf/sched_process_fork")
int BPF_PROG(on_fork, struct task_struct* parent, struct task_struct* child) {
  __u32 role = role_of(current_ids() >> 32);
  if (!role) return 0;
  __u32 id = ids_of(child);
  if (child->tgid == parent->tgid)
    return role == TARGET_TRACED ? tell_reader(RECORD_THREAD_NAME, id, child->comm) : 0;
  if (role == TARGET_TRACED) tell_reader(RECORD_FORK, id, child->comm);
  role = follow_children ? TARGET_TRACED : TARGET_INHERITOR;
  bpf_map_update_elem(&targets, &id, &role, BPF_ANY);
  alert(RECORD_FORK, id);
  return 0;
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(on_exec, struct task_struct* task) {
  __u32 pid = current_ids() >> 32;
  __u32 role = role_of(pid);
  if (role == TARGET_INHERITOR) bpf_map_delete_elem(&targets, &pid);
  if (role != TARGET_TRACED) return 0;
  tell_reader(RECORD_EXEC, 0, task->comm);
  alert(RECORD_EXEC, 0);
  return 0;
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_task_exit, struct task_struct* task) {
  __u32 pid = current_ids() >> 32;
  __u32 role = role_of(pid);
  if (!role) return 0;
  const struct signal_struct* process = task->signal;
  if (role == TARGET_TRACED) {
    int together = process->flags & SIGNAL_GROUP_EXIT || process->group_exec_task;
    tell_reader(together ? RECORD_PROCESS_EXIT : RECORD_THREAD_EXIT, task->exit_code, task->comm);
  }
  /* Before the id can go to another process. */
  if (!process->live.counter) bpf_map_delete_elem(&targets, &pid);
  return 0;
}

SEC("tp_btf/task_rename")
int BPF_PROG(on_rename, struct task_struct* task, const char* name) {
  if (role_of(current_ids() >> 32) != TARGET_TRACED) return 0;
  return tell_reader(RECORD_THREAD_NAME, ids_of(task), name);
}

struct hold {
  __u64 deadline_ns;
  __u64 cell;
};

static long is_released(__u32 round, const struct hold* hold) {
  return !*(volatile __u8*)&shared.held[hold->cell % THREAD_CELLS] ||
         bpf_ktime_get_ns() > hold->deadline_ns;
}

static long wait_a_while(__u32 round, struct hold* hold) {
  bpf_loop(MAX_LOOPS, is_released, hold, 0);
  return is_released(round, hold);
}

/* Keeps a thread where it is, about to run a new library or to fork, until user space has its
 * probes ready. A stop signal would show to the target's parent, and outlast a killed utrace.
 * Sleepable, so that the wait holds up no RCU grace period that attaching needs. */
SEC("uprobe.s")
int on_hook(struct pt_regs* regs) {
  struct hold hold = {bpf_ktime_get_ns() + HOLD_LIMIT_NS, current_ids() % THREAD_CELLS};
  if (!shared.enabled) return 0;
  shared.held[hold.cell] = 1;
  if (alert(RECORD_HOLD, bpf_get_attach_cookie(regs))) bpf_loop(16, wait_a_while, &hold, 0);
  shared.held[hold.cell % THREAD_CELLS] = 0;
  return 0;
}

#endif
