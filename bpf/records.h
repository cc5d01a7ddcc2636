/* What the BPF programs and user space tell each other. */
#ifndef UTRACE_RECORDS_H
#define UTRACE_RECORDS_H

#ifdef __cplusplus
#include <linux/types.h>
#endif

#include "arm64/conditions.h"
#include "kernel_registers.h"

#define MAX_ACTIONS (1 << 19)
#define ACTIONS_OF_PAGE (1 << 15)
#define MAX_SITE_ACTIONS 16
#define MAX_CAPTURE_PROGRAMS (1 << 16)
#define MAX_CONCRETE_PROGRAMS (1 << 14)
#define MAX_TARGETS 16384
#define MAX_ACCOUNTS (1 << 13)
#define MAX_WATCHED 1024
#define MAX_RINGS 64
/* Threads share a cell when their ids collide, which costs a needless gap or brake at worst. */
#define THREAD_CELLS (1 << 15)

/* From its lowest bits up, a cookie holds the site, the account that pays for it, and the link. */
#define COOKIE_ACCOUNT_SHIFT 19
#define COOKIE_LINK_SHIFT 32
/* A link's number is twice its serial, plus this if it serves every process that maps its file.
 * Such a link has an account only if it is a shared program's. */
#define LINK_IS_FILE_WIDE 1

enum record_kind {
  RECORD_ENTRY,
  RECORD_EXIT,
  RECORD_MOVE,
  RECORD_GOROUTINE, /* a goroutine_record; like those above, it comes from a hit */
  /* These come ahead of a hit that needs its callers. */
  RECORD_STACK_PIECE,
  RECORD_STACK, /* `detail` is the hit's action */
  /* These are task records. */
  RECORD_THREAD_NAME, /* `detail` is the thread that is new or renamed */
  RECORD_THREAD_EXIT,
  RECORD_PROCESS_EXIT, /* `detail` is the wait status */
  RECORD_FORK,         /* `detail` is the child */
  RECORD_EXEC,         /* as an alert, `detail` is 1 if a child runs its parent's program again */
  RECORD_LEFT,         /* an exec of a program that is not watched; an alert too */
  /* These go to the control side alone. */
  RECORD_HOLD,          /* `detail` is the hook_kind */
  RECORD_ACCOUNT_BRAKE, /* an account has spent its credit */
  RECORD_THREAD_BRAKE,  /* one thread has; `detail` is the site that it was at */
  RECORD_OUTSIDER,      /* a process that is no target has hit a file-wide link */
  /* In these `detail` is a process, and `link` the account of its shared program or 0. */
  RECORD_STARTED,   /* it has called exec, and was not held */
  RECORD_JOINED,    /* it was forked, or has hit a site while it was not known */
  RECORD_CANDIDATE, /* it has called exec, and could not be held */
  /* These are in kernel_event_records.h. */
  RECORD_THREAD_STATE,
  RECORD_KERNEL_ENTRY,
  RECORD_KERNEL_EXIT,
  RECORD_SIGNAL, /* `detail` is its number */
  RECORD_COUNTERS,
};

/* In the order of plan::Hook. The last has no site: it is the end of an exec. */
enum hook_kind { HOOK_LOADER, HOOK_FORK_OR_EXEC, HOOK_REMAP, HOOK_PROTECT, HOOK_START };

/* The arguments of a hold at HOOK_START. */
enum start_argument { START_STACK, START_FINGERPRINT, START_PROGRAM };

enum action_flags {
  ACTION_CONDITIONAL = 1,
  ACTION_RETURNED = 2, /* the call is over: in a uretprobe, or in the caller */
  ACTION_RESULT_IN_MEMORY = 4,
  ACTION_IN_GO = 8,
  ACTION_BEGINS_CALL = 16,
  ACTION_BEGINS_COPY = 32, /* an inlined one */
  ACTION_ENDS_CALL = 64,
  ACTION_HAS_LINK = 128, /* arm64: x30 holds the return address */
};

enum failure_form { FAILS_NEVER, FAILS_MAYBE, FAILS_IF_ERRNO, FAILS_IF_EQUAL, FAILS_UNLESS_EQUAL };
#define FAILURE_OFFSET_BITS 12

/* Whether an exit's result may be a failure, by the low `bits` of one word. */
struct failure_test {
  __u32 value;
  __u32 offset : FAILURE_OFFSET_BITS;
  __u32 bits : 7;
  __u32 source : 5; /* a capture_source */
  __u32 form : 3;
  __u32 in_memory : 1; /* the word lies at `offset` from the source's */
  __u32 top_bit : 1;   /* of the value */
};

/* Where Go's runtime keeps what its scheduler's probes read: see symbolizer::GoroutineLayout. */
struct go_offsets {
  __u16 thread;
  __u16 current_goroutine;
  __u16 frame_pointer;
  __u16 wait_reason;
};

/* One thing that a hit does. A site is known by the id of its first action. Registers have DWARF's
 * numbers. */
struct site_action {
  __u32 next; /* the site's next action, or 0 */
  __s32 slot_offset;
  __s32 result_offset;
  __u16 program;
  __u16 cost_ns; /* of a hit on the site */
  __u8 kind;     /* the record that it makes: an entry, an exit or a move. For a hook, which one */
  __u8 goid_words; /* where a goroutine keeps its number; with 0, its address stands in */
  __u8 flags;
  __u8 slot_base;
  __u8 result_base;
  __u8 result_size;
  __u8 condition;
  union {
    __u8 past_return; /* how far the site is from the return address */
    __u8 tested_bits; /* arm64: those of a cbz or tbz at the site */
  };
  union {
    struct failure_test failure;
    struct go_offsets go; /* for RECORD_GOROUTINE */
  };
};

/* `condition` is the low half of a jcc's opcode: a test, and in its lowest bit a negation. */
static inline __attribute__((always_inline)) int meets_condition(__u64 flags, __u32 condition) {
#ifdef UTRACE_ARM64
  return meets_arm64_condition(flags, condition);
#else
  __u32 carry = flags & 1, parity = flags >> 2 & 1, zero = flags >> 6 & 1;
  __u32 sign = flags >> 7 & 1, overflow = flags >> 11 & 1, less = sign ^ overflow;
  __u32 tests = overflow | carry << 1 | zero << 2 | (carry | zero) << 3 | sign << 4 | parity << 5 |
                less << 6 | (less | zero) << 7;
  return (tests >> (condition >> 1 & 7) ^ condition) & 1;
#endif
}

struct record_header {
  __u64 time_ns;
  __u32 pid;
  __u32 tid;
  /* How many records found the ring full so far: a change shows just where some are missing. */
  __u32 thread_losses;
  __u32 all_losses;
  __u32 link;
  __u32 kind : 8;
  __u32 detail : 24; /* of a hit: its action */
};

/* A Go frame's slot is this, less its distance from the top of its stack. */
#define GO_STACK_TOP (1ull << 47)

#define ENTRY_ADDRESS_SHIFT 32

/* Followed by what a capture program copied, if the site has one. */
struct hit_record {
  struct record_header header;
  __u64 goroutine;
  __u64 slot;
  __u64 return_address;
  /* Of an entry: the flags, which tell whether a branch leaves an inlined copy, and above them the
   * low half of the site's address. */
  __u64 result;
};

/* The runtime's numbers, which all releases share. */
enum go_status { GO_RUNNABLE = 1, GO_RUNNING = 2, GO_WAITING = 4, GO_DEAD = 6 };
#define MAX_GO_FRAMES 48
#define LARGEST_GO_FRAME (1 << 30)

struct goroutine_record {
  struct record_header header;
  __u64 address;
  __u64 id;
  __u64 actor; /* the id of the goroutine that wakes or creates it, or 0 */
  __u8 old_status;
  __u8 new_status;
  __u8 wait_reason;
  __u8 frame_count;
  __u32 padding;
  __u64 frame[2]; /* the walk's last step: a frame pointer that is 0 if the stack is whole */
  __u64 returns[MAX_GO_FRAMES]; /* of the goroutine where it parks, and else of the actor */
};

#define STACK_PIECE_SIZE 2048
#define MAX_STACK_PIECES 128
#define MAX_PENDING_RETURNS 64 /* the kernel's own limit */
#define OPEN_FRAME_CELLS (1 << 16)

/* A stack is its pieces, from the lowest address up, and then a stack_record. All have one time. */
struct stack_piece {
  struct record_header header;
  __u64 address;
  __u64 size;
  __u8 bytes[STACK_PIECE_SIZE];
};

struct stack_record {
  struct record_header header;
  __u64 slot;         /* an address, in Go too */
  __u32 has_returned; /* so the registers are the caller's */
  __u32 hidden_count;
  __u64 registers[KERNEL_REGISTERS];
  /* The return addresses that uretprobes have replaced. */
  struct {
    __u64 slot;
    __u64 address;
  } hidden[MAX_PENDING_RETURNS];
};

struct task_record {
  struct record_header header;
  char name[16];
};

/* A thread waits at a hook. The arguments are those of the hooked function. */
struct hold_record {
  struct record_header header;
  __u64 arguments[5];
};

enum target_role {
  TARGET_TRACED = 1,
  TARGET_INHERITOR, /* a child that is not followed, and has a copy of the breakpoints */
};

struct target {
  __u8 role;
  __u8 on_loan; /* the account is an ancestor's, as the control side has not taken this one on */
  __u16 account;
  __u32 program; /* the low half of the inode of the one that it was forked in */
  __u16 has_executed;
  __u16 shared_program; /* the account of the one whose links serve it, or 0 */
};

/* A program's file, or with NO_DEVICE the fingerprint of one that only has a watched name. */
struct program_key {
  __u64 device;
  __u64 inode;
};
#define NO_DEVICE (~0ull)

/* A program whose file-wide links serve all of its processes. */
struct shared_program {
  __u16 account;
  __u16 is_open; /* a process may start without being held */
};

/* As much as a thread's name holds, padded with zeros. */
struct watched_name {
  char text[16];
};

/* What one process has paid, with those of its descendants that have no account of their own. */
struct account {
  __u64 spent_ns;
  __u64 brake_at_ns;       /* the programs wake the control side once `spent_ns` reaches this */
  __u64 children_cpu_ns;   /* of those descendants that have ended */
  __u64 inheritors_cpu_ns; /* the part of that which ran with breakpoints, and never called exec */
};

struct thread_cost {
  __u64 unbooked_ns;
  __u64 repaid_at_ns; /* when the thread's share of the time will have paid for all so far */
};

#include "kernel_event_records.h"

/* Mapped into user space. */
struct shared_state {
  __u8 enabled;        /* hits make records; they are counted in any case */
  __u8 holding;        /* hooks hold their threads */
  __u8 forks_can_wait; /* the control side looks for them often, and need not be woken */
  __u8 execs_can_wait; /* the same for those that run the same program again */
  __u32 reader_asleep;
  __u64 losses;
  __u32 outsider_seen;
  __u32 missed_alerts;
  __u64 switch_waits_ns; /* see switching.h */
  struct kernel_event_state kernel_events;
  __u32 thread_losses[THREAD_CELLS];
  __u8 held[THREAD_CELLS];
  struct account accounts[MAX_ACCOUNTS];
  struct thread_cost thread_costs[THREAD_CELLS];
  __u32 hits[MAX_ACTIONS]; /* counted here, as the budget must hold even while the ring is full */
};

#ifdef __cplusplus
static_assert(sizeof(site_action) == 32 && sizeof(hit_record) == 64 && sizeof(task_record) == 48);
#endif

#endif
