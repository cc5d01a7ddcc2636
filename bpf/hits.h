/* The program on every site: it takes the site's actions in order. Each stamps an entry, an exit or
 * a stack move, and submits it. */
#ifndef UTRACE_HITS_H
#define UTRACE_HITS_H

#include "actions.h"
#include "brake.h"
#include "callers.h"
#include "concrete_values.h"
#include "counters.h"
#include "goroutines.h"
#include "shared_programs.h"
#include "switching.h"
#include "targets.h"
#include "values.h"

#define PAGE_OFFSET_MASK 0xfff

/* Where a uretprobe, ours or another tracer's, has put its trampoline in the slot: what was there.
 */
__noinline __u64 real_return_address(__u64 slot, __u64 found) {
  struct task_struct* task = bpf_get_current_task_btf();
  const struct return_instance* pending = task->utask->return_instances;
  return pending && pending->stack == slot ? pending->orig_ret_vaddr : found;
}

static __always_inline void read_result(struct pt_regs* regs, const struct site_action* action,
                                        struct hit_record* hit) {
  hit->result = register_value(regs, action->result_base) + action->result_offset;
  if (action->flags & ACTION_RESULT_IN_MEMORY) read_word(&hit->result, hit->result);
  hit->result = low_bits(hit->result, action->result_size * 8);
}

/* Go moves stacks, but keeps a frame's distance from the top. The system's stacks have id 0. */
static __noinline int read_goroutine(struct pt_regs* regs, const struct site_action* action,
                                     struct hit_record* hit) {
  __u64 slot = hit->slot;
  hit->goroutine = GOROUTINE_REGISTER(regs);
  if (action->goid_words) read_word(&hit->goroutine, hit->goroutine + action->goid_words * 8);
  if (!hit->goroutine) return 0;
  read_word(&hit->slot, GOROUTINE_REGISTER(regs) + GO_STACK_HI_OFFSET);
  hit->slot = GO_STACK_TOP - (hit->slot - slot);
  return 0;
}

static __always_inline void read_frame(struct pt_regs* regs, const struct site_action* action,
                                       __u8 kind, struct hit_record* hit) {
  hit->goroutine = 0;
  hit->slot = register_value(regs, action->slot_base) + action->slot_offset;
#ifdef UTRACE_ARM64
  hit->return_address = 0;
  if (action->flags & ACTION_HAS_LINK) {
    hit->return_address = unsigned_link_register(regs);
    if (!(hit->return_address & PAGE_OFFSET_MASK))
      hit->return_address = real_return_address(hit->slot + SLOT_BELOW_ENTRY, hit->return_address);
  }
#else
  if (action->flags & ACTION_RETURNED) {
    hit->return_address = regs->ip - action->past_return;
  } else {
    hit->return_address = 0;
    if (kind != RECORD_MOVE) read_word(&hit->return_address, hit->slot);
    if (!(hit->return_address & PAGE_OFFSET_MASK))
      hit->return_address = real_return_address(hit->slot, hit->return_address);
  }
#endif
  if (kind == RECORD_EXIT) {
    read_result(regs, action, hit);
  } else {
    hit->result =
        regs->PROGRAM_COUNTER_FIELD << ENTRY_ADDRESS_SHIFT | (__u32)BRANCH_STATE(regs, action);
  }
}

/* An exit's time is read first and an entry's last, to keep this work out of the call. */
static __always_inline struct hit_record* begin_hit(__u64 cookie, __u8 kind, const __u32 capacity) {
  __u64 exit_ns = kind == RECORD_ENTRY ? 0 : bpf_ktime_get_ns();
  struct hit_record* hit =
      reserve(current_ids(), sizeof(*hit) + capacity, kind, cookie % MAX_ACTIONS);
  if (!hit) return 0;
  hit->header.time_ns = exit_ns;
  hit->header.link = cookie >> COOKIE_LINK_SHIFT;
  return hit;
}

static __always_inline int finish_hit(struct pt_regs* regs, const struct site_action* action,
                                      __u8 kind, struct hit_record* hit) {
  if (action->flags & ACTION_IN_GO) read_goroutine(regs, action, hit);
  if (kind == RECORD_ENTRY) hit->header.time_ns = bpf_ktime_get_ns();
  submit(&hit->header);
  return 0;
}

static __always_inline int report_plain(struct pt_regs* regs, const struct site_action* action,
                                        __u64 cookie, __u8 kind) {
  struct hit_record* hit = begin_hit(cookie, kind, 0);
  if (!hit) return 0;
  read_frame(regs, action, kind, hit);
  return finish_hit(regs, action, kind, hit);
}

/* These two are not inlined, so that `report` keeps its stack small. */
static __noinline int read_frame_of(struct pt_regs* regs, const struct site_action* action,
                                    struct hit_record* hit) {
  read_frame(regs, action, hit->header.kind, hit);
  return 0;
}

static __noinline int finish_hit_of(struct pt_regs* regs, const struct site_action* action,
                                    struct hit_record* hit) {
  return finish_hit(regs, action, hit->header.kind, hit);
}

static __always_inline int report_with(struct pt_regs* regs, const struct site_action* action,
                                       __u64 cookie, __u8 kind,
                                       const struct capture_program* program,
                                       const __u32 capacity) {
  struct hit_record* hit = begin_hit(cookie, kind, capacity);
  if (!hit) return 0;
  read_frame_of(regs, action, hit);
  if (capacity) capture_values(regs, hit->slot, program, (__u8*)(hit + 1), capacity);
  if (capacity == CAPTURE_MAX_SIZE && program->concrete_steps)
    hit = with_concrete_values(regs, program, hit);
  return finish_hit_of(regs, action, hit);
}

/* Global, so that the verifier walks it once for all kinds. */
__noinline int report(struct pt_regs* regs, __u64 cookie, __u32 kind) {
  const struct site_action* action = action_of(cookie);
  if (!action) return 0;
  __u32 program_id = action->program;
  const struct capture_program* program =
      program_id ? bpf_map_lookup_elem(&capture_programs, &program_id) : 0;
  /* A reservation's size must be a constant. */
  if (!program) return report_with(regs, action, cookie, kind, 0, 0);
  if (program->size <= CAPTURE_SMALL_SIZE)
    return report_with(regs, action, cookie, kind, program, CAPTURE_SMALL_SIZE);
  if (program->size <= CAPTURE_MEDIUM_SIZE)
    return report_with(regs, action, cookie, kind, program, CAPTURE_MEDIUM_SIZE);
  return report_with(regs, action, cookie, kind, program, CAPTURE_MAX_SIZE);
}

/* Inlined for a site's first action: with return thunks, a call costs as much as a clock reading.
 */
static __always_inline void take_action(struct pt_regs* regs, const struct site_action* action,
                                        __u64 cookie, const int inlined) {
  if (action->flags & ACTION_CONDITIONAL &&
      !flags_meet(BRANCH_STATE(regs, action), action->condition))
    return;
  if (action->kind == RECORD_GOROUTINE) {
    report_goroutine(regs, cookie);
  } else if (!inlined || action->program || action->kind == RECORD_MOVE) {
    report(regs, cookie, action->kind);
  } else if (action->kind == RECORD_ENTRY) {
    report_plain(regs, action, cookie, RECORD_ENTRY);
  } else {
    report_plain(regs, action, cookie, RECORD_EXIT);
  }
}

/* `cookie` names the action that was just taken. */
__noinline int take_next_actions(struct pt_regs* regs, __u64 cookie) {
  const struct site_action* action = action_of(cookie);
  for (int taken = 1; taken < MAX_SITE_ACTIONS && action && action->next; taken++) {
    cookie = cookie >> COOKIE_LINK_SHIFT << COOKIE_LINK_SHIFT | action->next;
    action = action_of(cookie);
    if (action) take_action(regs, action, cookie, 0);
  }
  return 0;
}

/* A file-wide link fires in any process, so the process says who pays. True if it is traced. */
__noinline int pay_by_process(__u32 site, __u32 cost_ns, __u32 program) {
  __u64 ids = current_ids();
  const struct target* target = find_target(ids >> 32);
  if (target) {
    pay(ids, target->account, site, cost_ns);
    return target->role == TARGET_TRACED;
  }
  if (watches_names && program) {
    pay(ids, program, site, cost_ns);
    return runs_program(program); /* so the table of targets is full */
  }
  if (!shared.outsider_seen) alert(RECORD_OUTSIDER, 0);
  shared.outsider_seen = 1;
  return 0;
}

static __always_inline int is_file_wide(__u64 cookie) {
  return cookie >> COOKIE_LINK_SHIFT & LINK_IS_FILE_WIDE;
}

static __always_inline __u32 account_of(__u64 cookie) {
  return (cookie >> COOKIE_ACCOUNT_SHIFT) % MAX_ACCOUNTS;
}

/* Gives false if this process's hits are not wanted. */
static __always_inline int pay_for(__u64 cookie, __u32 cost_ns) {
  const __u32 site = cookie % MAX_ACTIONS;
  if (is_file_wide(cookie)) return pay_by_process(site, cost_ns, account_of(cookie));
  pay(bpf_get_current_task_btf()->pid, account_of(cookie), site, cost_ns);
  return 1;
}

/* Gives the site's first action, or null if this process's hits are not wanted. */
static __always_inline const struct site_action* count_hit(__u64 cookie) {
  if (watches_names && is_file_wide(cookie) && account_of(cookie) && !claim_hit(account_of(cookie)))
    return 0;
  __sync_fetch_and_add(&shared.hits[cookie % MAX_ACTIONS], 1);
  const struct site_action* action = action_of(cookie);
  return action && pay_for(cookie, action->cost_ns) ? action : 0;
}

/* A stack's cost depends on its depth, so it is measured, and counts as so many more hits. */
static __always_inline void count_stacks(__u64 cookie, __u32 hit_ns, __u32 cost_ns) {
  if (!cost_ns || !hit_ns) return;
  const __u32 hits = (cost_ns + hit_ns - 1) / hit_ns;
  __sync_fetch_and_add(&shared.hits[cookie % MAX_ACTIONS], hits);
  pay_for(cookie, hits * hit_ns);
}

SEC("uprobe")
int on_hit(struct pt_regs* regs) {
  __u64 cookie = bpf_get_attach_cookie(regs);
  const struct site_action* action = count_hit(cookie);
  if (!action) return 0;
  /* Any wait lies outside the call. */
  if (action->kind == RECORD_ENTRY) wait_for_switch();
  if (shared.enabled) {
    if (counter_count) report_counters();
    if (takes_stacks)
      count_stacks(cookie, action->cost_ns, take_stacks(regs, cookie % MAX_ACTIONS));
    take_action(regs, action, cookie, 1);
    if (action->next) take_next_actions(regs, cookie);
  }
  if (action->kind != RECORD_ENTRY) wait_for_switch();
  return 0;
}

#endif
