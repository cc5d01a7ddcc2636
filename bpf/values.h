/* Runs a capture program. Include it after vmlinux.h and bpf_helpers.h. */
#ifndef UTRACE_VALUES_H
#define UTRACE_VALUES_H

#include "capture_program.h"
#include "registers.h"

#define REMEMBERED_CELLS (1 << 16)
#define FIRST_MAPPED_ADDRESS 4096

/* For the verifier: keeps clang from checking one copy of a value and using another. */
#define PIN(value) asm volatile("" : "+r"(value))

struct remembered_words {
  __u64 buffer;
  __u64 future;
};

/* Words from a frame's entry, for its exit. Frames can collide here without harm: each is an
 * address to copy from, and user space looks the copy up by the address that the entry saw. */
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, REMEMBERED_CELLS);
  __type(key, __u32);
  __type(value, struct remembered_words);
} remembered SEC(".maps");

struct task_struct___tls {
  struct thread_struct___tls thread;
} __attribute__((preserve_access_index));

/* Frames within a megabyte of one stack get distinct cells. */
static __always_inline __u64* remembered_cell(__u64 frame_slot, __u8 source) {
  __u32 stack = (frame_slot >> 20) ^ (bpf_get_current_pid_tgid() >> 32 << 12);
  __u32 cell = ((frame_slot >> 4) + (stack * 0x9e3779b1u >> 16)) % REMEMBERED_CELLS;
  struct remembered_words* words = bpf_map_lookup_elem(&remembered, &cell);
  if (!words) return 0;
  return source == CAPTURE_REMEMBERED ? &words->buffer : &words->future;
}

static __always_inline __u64 source_value(struct pt_regs* regs, __u64 frame_slot, __u8 source) {
  switch (source) {
    case CAPTURE_STACK_POINTER: return frame_slot + SLOT_BELOW_ENTRY;
    case CAPTURE_STACK_TOP: return REGISTER(regs, sp);
    case CAPTURE_MODULE:
    case CAPTURE_PROBED_ADDRESS: return REGISTER(regs, PROGRAM_COUNTER_FIELD);
    case CAPTURE_THREAD_POINTER:
      return ((struct task_struct___tls*)bpf_get_current_task_btf())->thread.THREAD_POINTER_FIELD;
    case CAPTURE_REMEMBERED:
    case CAPTURE_REMEMBERED_FUTURE: {
      const __u64* cell = remembered_cell(frame_slot, source);
      return cell ? *cell : 0;
    }
    default: return any_register(regs, source);
  }
}

/* 0 for CAPTURE_NOWHERE, and for the data of a step that failed. */
static __always_inline __u64 word_at(const __u8* out, __u64 capacity, __u64 at) {
  PIN(at);
  return at <= capacity - sizeof(__u64) ? *(const volatile __u64*)(out + at) : 0;
}

static __always_inline void add_to_word(__u8* out, __u64 capacity, __u64 at, __u64 bits) {
  PIN(at);
  if (at <= capacity - sizeof(__u64)) *(volatile __u64*)(out + at) |= bits;
}

static __always_inline __u64 low_bits(__u64 word, __u8 bits) {
  return word & (~0ull >> ((64 - bits) & 63));
}

/* Gives the number of bytes copied. */
static __always_inline __u64 copy_within(const volatile struct capture_step* step, __u8* out,
                                         __u64 capacity, __u64 address, __u64 size,
                                         const __u32 room) {
  __u64 at = step->at + CAPTURE_LABEL_SIZE;
  if (room > capacity) return 0;
  PIN(at);
  if (at > capacity - room) return 0;
  if (step->operation != CAPTURE_STRING)
    return bpf_probe_read_user(out + at, size, (const void*)address) ? 0 : size;
  long length = bpf_probe_read_user_str(out + at, size, (const void*)address);
  return length < 0 ? 0 : length;
}

static __always_inline __u64 copy_memory(const volatile struct capture_step* step, __u8* out,
                                         __u64 capacity) {
  __u64 address = word_at(out, capacity, step->base_at);
  /* A failed read costs a page fault, so spare the common one. */
  if (address < FIRST_MAPPED_ADDRESS) return 0;
  __u64 size = word_at(out, capacity, step->other_at);
  if (step->operation == CAPTURE_COUNTED) {
    size *= step->span;
    if (size <= step->operand) return 0;
    size -= step->operand;
  } else if (step->operation == CAPTURE_UNTIL) {
    size -= address;
  } else {
    address += low_bits(size, step->bits);
    size = step->size;
  }
  if (size > step->size) size = step->size;
  address = WITHOUT_TAG(address + step->operand);
  if (address >> CAPTURE_LENGTH_SHIFT) return 0;
  add_to_word(out, capacity, step->at, address);
  PIN(size);
  if (size <= CAPTURE_SMALL_COPY)
    return copy_within(step, out, capacity, address, size, CAPTURE_SMALL_COPY);
  if (size <= CAPTURE_MEDIUM_COPY)
    return copy_within(step, out, capacity, address, size, CAPTURE_MEDIUM_COPY);
  if (size <= CAPTURE_LARGE_COPY)
    return copy_within(step, out, capacity, address, size, CAPTURE_LARGE_COPY);
  return 0;
}

/* Gives the length for the step's label. */
static __always_inline __u64 run_step(struct pt_regs* regs, __u64 frame_slot,
                                      const volatile struct capture_step* step, __u8* out,
                                      __u64 capacity) {
  if (step->needs_at != CAPTURE_NOWHERE &&
      !(__u8)(word_at(out, capacity, step->needs_at) >> CAPTURE_LENGTH_SHIFT))
    return 0;
  if (step->operation == CAPTURE_REGISTER) {
    __u64 value = source_value(regs, frame_slot, step->source) + step->operand;
    add_to_word(out, capacity, step->at + CAPTURE_LABEL_SIZE, value);
    return sizeof(value);
  }
  if (step->operation == CAPTURE_REMEMBER) {
    __u64* cell = remembered_cell(frame_slot, step->source);
    if (cell) *cell = word_at(out, capacity, step->base_at);
    return 0;
  }
  if (step->operation == CAPTURE_CONCRETE || step->operation == CAPTURE_GIVEN) return 1;
  if (step->operation == CAPTURE_TEST)
    return low_bits(word_at(out, capacity, step->base_at), step->bits) - step->operand <=
           step->span;
  return copy_memory(step, out, capacity);
}

/* Not inlined, so that no one function's spills earn it a private stack. Steps are volatile for the
 * same reason: clang reloads their fields rather than spill them. */
static __noinline int run_and_label(struct pt_regs* regs, __u64 frame_slot,
                                    const volatile struct capture_step* step, __u8* out,
                                    __u64 capacity) {
  __u64 length = run_step(regs, frame_slot, step, out, capacity);
  add_to_word(
      out, capacity, step->at,
      (__u64)step->tag << CAPTURE_TAG_SHIFT | length << CAPTURE_LENGTH_SHIFT | step->source);
  return 0;
}

/* Defines `run_steps_SIZE`. Its loop calls a global function, which the verifier walks only once,
 * and which must have the output's size in a type. */
#define DEFINE_RUN_STEPS(size, capacity)                                                       \
  struct output_##size {                                                                       \
    __u64 words[(capacity) / 8];                                                               \
  };                                                                                           \
  __noinline int run_step_##size(struct pt_regs* regs, __u64 frame_slot,                       \
                                 const struct capture_step* step, struct output_##size* out) { \
    return step && out ? run_and_label(regs, frame_slot, step, (__u8*)out, capacity) : 0;      \
  }                                                                                            \
  static __noinline int run_steps_##size(struct pt_regs* regs, __u64 frame_slot,               \
                                         const struct capture_program* program, void* out) {   \
    _Pragma("nounroll") for (__u32 i = 0; i < CAPTURE_MAX_STEPS; i++) {                        \
      if (i * CAPTURE_LABEL_SIZE >= (capacity) || i >= program->step_count) break;             \
      run_step_##size(regs, frame_slot, &program->steps[i], out);                              \
    }                                                                                          \
    return 0;                                                                                  \
  }

#define CAPTURE_SMALL_SIZE 32
#define CAPTURE_MEDIUM_SIZE 128
DEFINE_RUN_STEPS(small, CAPTURE_SMALL_SIZE)
DEFINE_RUN_STEPS(medium, CAPTURE_MEDIUM_SIZE)
DEFINE_RUN_STEPS(large, CAPTURE_MAX_SIZE)

/* Fills all of `out`, which is aligned to 8 bytes. */
static __always_inline void capture_values(struct pt_regs* regs, __u64 frame_slot,
                                           const struct capture_program* program, __u8* out,
                                           const __u32 capacity) {
#pragma unroll
  for (__u32 at = 0; at < capacity; at += sizeof(__u64)) *(volatile __u64*)(out + at) = 0;
  if (capacity == CAPTURE_SMALL_SIZE) run_steps_small(regs, frame_slot, program, out);
  if (capacity == CAPTURE_MEDIUM_SIZE) run_steps_medium(regs, frame_slot, program, out);
  if (capacity == CAPTURE_MAX_SIZE) run_steps_large(regs, frame_slot, program, out);
}

#endif
