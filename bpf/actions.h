/* What each site does, and what the programs on sites share. */
#ifndef UTRACE_ACTIONS_H
#define UTRACE_ACTIONS_H

#include "ring.h"
#include "values.h"

#define GO_STACK_HI_OFFSET 8

/* Arrays of actions, which are added as they are needed. The kernel clears an array in one go, and
 * one for all actions would keep a CPU from the target for up to 60 ms. */
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
  __uint(max_entries, MAX_ACTIONS / ACTIONS_OF_PAGE);
  __uint(key_size, sizeof(__u32));
  __uint(value_size, sizeof(__u32));
} action_pages SEC(".maps");

static __always_inline const struct site_action* action_of(__u64 cookie) {
  __u32 index = cookie % MAX_ACTIONS / ACTIONS_OF_PAGE;
  void* page = bpf_map_lookup_elem(&action_pages, &index);
  index = cookie % ACTIONS_OF_PAGE;
  return page ? bpf_map_lookup_elem(page, &index) : 0;
}

__noinline int flags_meet(__u64 flags, __u32 condition) {
  return meets_condition(flags, condition);
}

static __always_inline void read_word(__u64* word, __u64 address) {
  bpf_probe_read_user(word, sizeof(*word), (const void*)address);
}

#endif
