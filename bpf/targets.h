/* The processes that are traced. */
#ifndef UTRACE_TARGETS_H
#define UTRACE_TARGETS_H

#include "records.h"

/* From a process id to its target_role. */
struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, MAX_TARGETS);
  __type(key, __u32);
  __type(value, __u32);
} targets SEC(".maps");

static __always_inline __u32 role_of(__u32 pid) {
  const __u32* role = bpf_map_lookup_elem(&targets, &pid);
  return role ? *role : 0;
}

#endif
