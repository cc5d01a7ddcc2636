/* The program on every site: it stamps an entry, an exit or a stack move, and submits it. */
#ifndef UTRACE_HITS_H
#define UTRACE_HITS_H

#include "counters.h"
#include "ring.h"
#include "values.h"

#define PAGE_OFFSET_MASK 0xfff
#define GO_STACK_HI_OFFSET 8

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, MAX_SITES);
  __type(key, __u32);
  __type(value, struct site_spec);
} sites SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(map_flags, BPF_F_NO_PREALLOC);
  __uint(max_entries, MAX_CAPTURE_PROGRAMS);
  __type(key, __u32);
  __type(value, struct capture_program);
} capture_programs SEC(".maps");

/* Not inlined: the verifier would walk what follows once for each register. */
__noinline __u64 register_value(struct pt_regs* regs, __u32 number) {
  __u64 value = 0;
  /* A load of its own for each: merged, they give "dereference of modified ctx ptr". */
#define LOAD(number, field)                                                    \
  case number:                                                                 \
    asm volatile("%0 = *(u64 *)(%1 + %2)"                                      \
                 : "=r"(value)                                                 \
                 : "r"(regs), "i"(__builtin_offsetof(struct pt_regs, field))); \
    break
  switch (number) {
    LOAD(0, ax);
    LOAD(1, dx);
    LOAD(2, cx);
    LOAD(3, bx);
    LOAD(4, si);
    LOAD(5, di);
    LOAD(6, bp);
    LOAD(7, sp);
    LOAD(8, r8);
    LOAD(9, r9);
    LOAD(10, r10);
    LOAD(11, r11);
    LOAD(12, r12);
    LOAD(13, r13);
    LOAD(14, r14);
    LOAD(15, r15);
  }
#undef LOAD
  return value;
}

__noinline int flags_meet(__u64 flags, __u32 condition) {
  return meets_condition(flags, condition);
}

/* Where a uretprobe, ours or another tracer's, has put its trampoline in the slot: what was there.
 */
__noinline __u64 real_return_address(__u64 slot, __u64 found) {
  struct task_struct* task = bpf_get_current_task_btf();
  const struct return_instance* pending = task->utask->return_instances;
  return pending && pending->stack == slot ? pending->orig_ret_vaddr : found;
}

static __always_inline void read_word(__u64* word, __u64 address) {
  bpf_probe_read_user(word, sizeof(*word), (const void*)address);
}

static __always_inline void read_result(struct pt_regs* regs, const struct site_spec* site,
                                        struct hit_record* hit) {
  hit->result = register_value(regs, site->result_base) + site->result_offset;
  if (site->flags & SITE_RESULT_IN_MEMORY) read_word(&hit->result, hit->result);
  hit->result = low_bits(hit->result, site->result_size * 8);
}

/* Go moves stacks, but keeps a frame's distance from the top. The system's stacks have id 0. */
static __always_inline void read_goroutine(struct pt_regs* regs, const struct site_spec* site,
                                           struct hit_record* hit) {
  __u64 slot = hit->slot;
  hit->goroutine = regs->r14;
  if (site->goid_offset) read_word(&hit->goroutine, hit->goroutine + site->goid_offset);
  if (!hit->goroutine) return;
  read_word(&hit->slot, regs->r14 + GO_STACK_HI_OFFSET);
  hit->slot = GO_STACK_TOP - (hit->slot - slot);
}

static __noinline int read_frame(struct pt_regs* regs, const struct site_spec* site,
                                 struct hit_record* hit) {
  hit->header.link = bpf_get_attach_cookie(regs) >> COOKIE_LINK_SHIFT;
  hit->goroutine = 0;
  if (site->flags & SITE_ON_RETURN) {
    hit->slot = regs->sp - sizeof(__u64);
    hit->return_address = regs->ip;
  } else {
    hit->slot = register_value(regs, site->slot_base) + site->slot_offset;
    hit->return_address = 0;
    if (!(site->flags & SITE_MOVE)) read_word(&hit->return_address, hit->slot);
    if (!(hit->return_address & PAGE_OFFSET_MASK))
      hit->return_address = real_return_address(hit->slot, hit->return_address);
  }
  hit->result = regs->flags;
  if (hit->header.kind == RECORD_EXIT) read_result(regs, site, hit);
  return 0;
}

static __noinline int finish_hit(struct pt_regs* regs, const struct site_spec* site,
                                 struct hit_record* hit) {
  if (site->flags & SITE_GO) read_goroutine(regs, site, hit);
  if (hit->header.kind == RECORD_ENTRY) hit->header.time_ns = bpf_ktime_get_ns();
  submit(hit);
  return 0;
}

static __always_inline int report_with(struct pt_regs* regs, const struct site_spec* site,
                                       __u8 kind, const struct capture_program* program,
                                       const __u32 capacity) {
  /* An exit's time is read first and an entry's last, to keep this work out of the call. */
  __u64 exit_ns = kind == RECORD_ENTRY ? 0 : bpf_ktime_get_ns();
  struct hit_record* hit =
      reserve(&records, sizeof(*hit) + capacity, kind, bpf_get_attach_cookie(regs));
  if (!hit) return 0;
  hit->header.time_ns = exit_ns;
  read_frame(regs, site, hit);
  if (capacity) capture_values(regs, hit->slot, program, (__u8*)(hit + 1), capacity);
  return finish_hit(regs, site, hit);
}

/* Global, so that the verifier walks it once for all roles. */
__noinline int report(struct pt_regs* regs, const struct site_spec* site, __u32 kind,
                      __u32 program_id) {
  if (!site) return 0;
  const struct capture_program* program =
      program_id ? bpf_map_lookup_elem(&capture_programs, &program_id) : 0;
  /* A reservation's size must be a constant. */
  if (!program) return report_with(regs, site, kind, 0, 0);
  if (program->size <= 32) return report_with(regs, site, kind, program, 32);
  if (program->size <= 128) return report_with(regs, site, kind, program, 128);
  return report_with(regs, site, kind, program, CAPTURE_MAX_SIZE);
}

SEC("uprobe")
int on_hit(struct pt_regs* regs) {
  __u32 id = bpf_get_attach_cookie(regs) % MAX_SITES;
  __sync_fetch_and_add(&shared.hits[id], 1);
  const struct site_spec* site = bpf_map_lookup_elem(&sites, &id);
  if (!site || !shared.enabled) return 0;
  if (counter_count) report_counters();
  if (site->flags & SITE_MOVE) report(regs, site, RECORD_MOVE, 0);
  if (site->flags & SITE_ENTRY) report(regs, site, RECORD_ENTRY, site->entry_program);
  if (!(site->flags & SITE_EXIT)) return 0;
  if (!(site->flags & SITE_CONDITIONAL) || flags_meet(regs->flags, site->condition))
    report(regs, site, RECORD_EXIT, site->exit_program);
  return 0;
}

#endif
