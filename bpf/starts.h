/* Finds the processes that start a watched program, and keeps them there until user space has taken
 * them over with ptrace. Any other process pays for three lookups at its exec. */
#ifndef UTRACE_STARTS_H
#define UTRACE_STARTS_H

#include "hooks.h"

/* The environment is searched in so many runs of so many variables. */
#define VARIABLE_RUNS 128
#define VARIABLES_OF_RUN 64
#define PRELOAD_PREFIX 0x4f4c4552505f444cull /* the first 8 bytes of LD_PRELOAD */

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 1);
  __type(key, struct watched_name);
  __type(value, __u8);
} watched_names SEC(".maps");

static __noinline int is_watched_name(const void* text) {
  struct watched_name name = {};
  bpf_probe_read_kernel_str(name.text, sizeof(name.text), text);
  return bpf_map_lookup_elem(&watched_names, &name) != 0;
}

/* Of the file, its folder and the name that it was started by: a change of any may make it match.
 */
static __noinline __u64 fingerprint(void) {
  const struct task_struct* task = bpf_get_current_task_btf();
  const struct file* file = task->mm->exe_file;
  __u64 parts[2] = {};
  bpf_probe_read_kernel_str(parts, sizeof(parts), task->comm);
  const __u64 prime = 0x100000001b3;
  __u64 hash = parts[0] * prime + parts[1];
  hash = hash * prime + file->f_inode->i_sb->s_dev;
  hash = hash * prime + file->f_inode->i_ino;
  hash = hash * prime + file->f_inode->i_generation;
  return hash * prime + file->f_path.dentry->d_parent->d_inode->i_ino;
}

static __noinline int is_candidate(void) {
  const struct task_struct* task = bpf_get_current_task_btf();
  if (!is_watched_name(task->comm) &&
      !is_watched_name(task->mm->exe_file->f_path.dentry->d_name.name))
    return 0;
  const struct program_key stranger = {NO_DEVICE, fingerprint()};
  return !bpf_map_lookup_elem(&shared_programs, &stranger);
}

struct environment_walk {
  __u64 next;
  __u64 is_plain;
};

/* True at the end of the walk. */
static __always_inline int read_variable(struct environment_walk* walk) {
  __u64 word;
  if (bpf_probe_read_user(&word, sizeof(word), (const void*)walk->next)) return 1;
  walk->next += sizeof(word);
  walk->is_plain = !word;
  if (!word) return 1;
  read_word(&word, word);
  return word == PRELOAD_PREFIX;
}

/* Global, so that the verifier walks it once for all runs. */
__noinline int read_variables(struct environment_walk* walk) {
  if (!walk) return 1;
#pragma nounroll
  for (int index = 0; index < VARIABLES_OF_RUN; index++) {
    if (read_variable(walk)) return 1;
  }
  return 0;
}

/* A preloaded library can move the program's code, which the probes survive only with hooks. */
static __noinline int may_preload(void) {
  struct environment_walk walk = {bpf_get_current_task_btf()->mm->start_stack};
  __u64 argument_count;
  read_word(&argument_count, walk.next);
  walk.next += (argument_count + 2) * sizeof(__u64);
#pragma nounroll
  for (int run = 0; run < VARIABLE_RUNS; run++) {
    if (read_variables(&walk)) break;
  }
  return !walk.is_plain;
}

/* `program` is the account of the shared program that it starts, or 0. */
static __noinline int hold_start(__u32 program) {
  const struct task_struct* task = bpf_get_current_task_btf();
  const __u64 ids = current_ids();
  struct hold_record* record =
      shared.holding && !task->ptrace ? bpf_ringbuf_reserve(&holds, sizeof(*record), 0) : 0;
  if (!record) return alert_with(RECORD_CANDIDATE, ids >> 32, program);
  stamp(&record->header, ids, RECORD_HOLD, HOOK_START);
  record->header.time_ns = bpf_ktime_get_ns();
  record->arguments[START_STACK] = task->mm->start_stack;
  record->arguments[START_FINGERPRINT] = fingerprint();
  record->arguments[START_PROGRAM] = program;
  shared.held[ids % THREAD_CELLS] = HELD_AT_START;
  bpf_ringbuf_submit(record, BPF_RB_FORCE_WAKEUP);
  return 0;
}

static __always_inline void wait_at_start(void) {
  const __u64 cell = current_ids() % THREAD_CELLS;
  if (shared.held[cell] != HELD_AT_START) return;
  spin(cell, bpf_ktime_get_ns() + START_LIMIT_NS);
  shared.held[cell] = 0;
}

#endif
