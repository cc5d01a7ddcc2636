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
static __noinline int read_goroutine(struct pt_regs* regs, const struct site_spec* site,
                                     struct hit_record* hit) {
  __u64 slot = hit->slot;
  hit->goroutine = regs->r14;
  if (site->goid_offset) read_word(&hit->goroutine, hit->goroutine + site->goid_offset);
  if (!hit->goroutine) return 0;
  read_word(&hit->slot, regs->r14 + GO_STACK_HI_OFFSET);
  hit->slot = GO_STACK_TOP - (hit->slot - slot);
  return 0;
}

static __always_inline void read_frame(struct pt_regs* regs, const struct site_spec* site,
                                       __u8 kind, struct hit_record* hit) {
  hit->goroutine = 0;
  hit->slot = register_value(regs, site->slot_base) + site->slot_offset;
  if (site->flags & SITE_RETURNED) {
    hit->return_address = regs->ip - site->past_return;
  } else {
    hit->return_address = 0;
    if (!(site->flags & SITE_MOVE)) read_word(&hit->return_address, hit->slot);
    if (!(hit->return_address & PAGE_OFFSET_MASK))
      hit->return_address = real_return_address(hit->slot, hit->return_address);
  }
  if (kind == RECORD_EXIT) {
    read_result(regs, site, hit);
  } else {
    hit->result = regs->ip << ENTRY_ADDRESS_SHIFT | (__u32)regs->flags;
  }
}

/* An exit's time is read first and an entry's last, to keep this work out of the call. */
static __always_inline struct hit_record* begin_hit(__u64 cookie, __u8 kind, const __u32 capacity) {
  __u64 exit_ns = kind == RECORD_ENTRY ? 0 : bpf_ktime_get_ns();
  struct hit_record* hit = reserve(current_ids(), sizeof(*hit) + capacity, kind, cookie);
  if (!hit) return 0;
  hit->header.time_ns = exit_ns;
  hit->header.link = cookie >> COOKIE_LINK_SHIFT;
  return hit;
}

static __always_inline int finish_hit(struct pt_regs* regs, const struct site_spec* site, __u8 kind,
                                      struct hit_record* hit) {
  if (site->flags & SITE_GO) read_goroutine(regs, site, hit);
  if (kind == RECORD_ENTRY) hit->header.time_ns = bpf_ktime_get_ns();
  submit(&hit->header);
  return 0;
}

static __always_inline int report_plain(struct pt_regs* regs, const struct site_spec* site,
                                        __u64 cookie, __u8 kind) {
  struct hit_record* hit = begin_hit(cookie, kind, 0);
  if (!hit) return 0;
  read_frame(regs, site, kind, hit);
  return finish_hit(regs, site, kind, hit);
}

/* These two are not inlined, so that `report` keeps its stack small. */
static __noinline int read_frame_of(struct pt_regs* regs, const struct site_spec* site,
                                    struct hit_record* hit) {
  read_frame(regs, site, hit->header.kind, hit);
  return 0;
}

static __noinline int finish_hit_of(struct pt_regs* regs, const struct site_spec* site,
                                    struct hit_record* hit) {
  return finish_hit(regs, site, hit->header.kind, hit);
}

static __always_inline int report_with(struct pt_regs* regs, const struct site_spec* site,
                                       __u64 cookie, __u8 kind,
                                       const struct capture_program* program,
                                       const __u32 capacity) {
  struct hit_record* hit = begin_hit(cookie, kind, capacity);
  if (!hit) return 0;
  read_frame_of(regs, site, hit);
  if (capacity) capture_values(regs, hit->slot, program, (__u8*)(hit + 1), capacity);
  return finish_hit_of(regs, site, hit);
}

static __always_inline const struct site_spec* site_of(__u64 cookie) {
  __u32 id = cookie % MAX_SITES;
  return bpf_map_lookup_elem(&sites, &id);
}

/* Global, so that the verifier walks it once for all roles. */
__noinline int report(struct pt_regs* regs, __u64 cookie, __u32 kind) {
  const struct site_spec* site = site_of(cookie);
  if (!site) return 0;
  __u32 program_id = kind == RECORD_ENTRY ? site->entry_program : site->exit_program;
  const struct capture_program* program =
      program_id && kind != RECORD_MOVE ? bpf_map_lookup_elem(&capture_programs, &program_id) : 0;
  /* A reservation's size must be a constant. */
  if (!program) return report_with(regs, site, cookie, kind, 0, 0);
  if (program->size <= 32) return report_with(regs, site, cookie, kind, program, 32);
  if (program->size <= 128) return report_with(regs, site, cookie, kind, program, 128);
  return report_with(regs, site, cookie, kind, program, CAPTURE_MAX_SIZE);
}

SEC("uprobe")
int on_hit(struct pt_regs* regs) {
  __u64 cookie = bpf_get_attach_cookie(regs);
  __sync_fetch_and_add(&shared.hits[cookie % MAX_SITES], 1);
  const struct site_spec* site = site_of(cookie);
  if (!site || !shared.enabled) return 0;
  if (counter_count) report_counters();
  if (site->preceded_by)
    report(regs, cookie >> COOKIE_LINK_SHIFT << COOKIE_LINK_SHIFT | site->preceded_by, RECORD_EXIT);
  if (site->flags & SITE_MOVE) report(regs, cookie, RECORD_MOVE);
  /* The usual hits are inlined: with return thunks, each call costs as much as a clock reading. */
  if (site->flags & SITE_ENTRY) {
    site->entry_program ? report(regs, cookie, RECORD_ENTRY)
                        : report_plain(regs, site, cookie, RECORD_ENTRY);
  }
  if (!(site->flags & SITE_EXIT)) return 0;
  if (site->flags & SITE_CONDITIONAL && !flags_meet(regs->flags, site->condition)) return 0;
  site->exit_program ? report(regs, cookie, RECORD_EXIT)
                     : report_plain(regs, site, cookie, RECORD_EXIT);
  return 0;
}

#endif
