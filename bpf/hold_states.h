/* What a thread's cell in `held` says, unless it is 0. Shared by the BPF programs and user space.
 */
#ifndef UTRACE_HOLD_STATES_H
#define UTRACE_HOLD_STATES_H

/* For the wait at a start. A tracepoint cannot sleep, and on most kernels it keeps its CPU. */
#define START_LIMIT_NS 10000000ull

enum hold_state {
  HELD_AT_HOOK = 1,
  HELD_AT_START,
  HELD_WITHOUT_ESCORT, /* the keeper has seen it, and may not use ptrace */
};

#endif
