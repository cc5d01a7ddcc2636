/* The capture programs, and the running of those for concrete types. What an error holds depends
 * on its type, which is known only at the hit. Few hits have one, so only those get a long record.
 */
#ifndef UTRACE_CONCRETE_VALUES_H
#define UTRACE_CONCRETE_VALUES_H

#include "ring.h"
#include "values.h"

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(map_flags, BPF_F_NO_PREALLOC);
  __uint(max_entries, MAX_CAPTURE_PROGRAMS + MAX_CONCRETE_PROGRAMS);
  __type(key, __u32);
  __type(value, struct capture_program);
} capture_programs SEC(".maps");

struct concrete_queue {
  __u64 output_size; /* so far */
  __u64 count;
  struct {
    __u64 id;
    __u64 word;
  } wanted[CAPTURE_MAX_CONCRETE_VALUES];
};

/* The queue is in the record, as it would not fit on the stack. It is cleared at the end. */
struct long_output {
  __u8 bytes[CAPTURE_LONG_SIZE - sizeof(struct concrete_queue)];
  struct concrete_queue queue;
};

/* Gives whether the step asks for a program that exists. With a queue, adds it there. */
__noinline int queue_step(const struct capture_step* step, const struct output_large* output,
                          struct concrete_queue* queue) {
  const __u8* out = (const __u8*)output;
  if (!step || !out || !(__u8)(word_at(out, CAPTURE_MAX_SIZE, step->at) >> CAPTURE_LENGTH_SHIFT))
    return 0;
  __u32 id = (word_at(out, CAPTURE_MAX_SIZE, step->base_at) -
              word_at(out, CAPTURE_MAX_SIZE, step->other_at) + step->operand) |
             CAPTURE_CONCRETE_ID;
  if (id == CAPTURE_CONCRETE_ID || !bpf_map_lookup_elem(&capture_programs, &id)) return 0;
  __u64 count = queue ? queue->count : CAPTURE_MAX_CONCRETE_VALUES;
  PIN(count);
  if (queue && count < CAPTURE_MAX_CONCRETE_VALUES) {
    queue->wanted[count].id = id;
    queue->wanted[count].word = word_at(out, CAPTURE_MAX_SIZE, step->span);
    queue->count = count + 1;
  }
  return 1;
}

/* Without a queue, gives whether there is anything to add to one. */
__noinline int queue_concrete_values(const struct capture_program* program,
                                     const struct output_large* output,
                                     struct concrete_queue* queue) {
  if (!program) return 0;
#pragma nounroll
  for (__u32 i = 0; i < CAPTURE_MAX_STEPS; i++) {
    const __u32 rest = *(const volatile __u32*)&program->concrete_steps >> i;
    if (!rest) break;
    if (rest & 1 && queue_step(&program->steps[i], output, queue) && !queue) return 1;
  }
  return 0;
}

/* Global, as are those above, so that the verifier walks it once. */
__noinline int copy_concrete_value(struct pt_regs* regs, struct long_output* output, __u64 index) {
  if (!output || index >= CAPTURE_MAX_CONCRETE_VALUES) return 0;
  __u32 id = output->queue.wanted[index].id;
  const struct capture_program* program = id ? bpf_map_lookup_elem(&capture_programs, &id) : 0;
  __u64 at = output->queue.output_size;
  PIN(at);
  if (!program || at > sizeof(output->bytes) - CAPTURE_MAX_SIZE) return 0;
  output->queue.output_size = at + program->used;
  struct output_large* own = (struct output_large*)(output->bytes + at);
  own->words[1] = id;
  own->words[2] = output->queue.wanted[index].word;
  run_steps_large(regs, 0, program, own);
  queue_concrete_values(program, own, &output->queue);
  return 1;
}

static __always_inline void copy_words(volatile __u64* to, const volatile __u64* from,
                                       const __u32 size) {
#pragma unroll
  for (__u32 i = 0; i < size / sizeof(__u64); i++) to[i] = from ? from[i] : 0;
}

/* Gives the record to submit in place of `hit`, whose values `program` has captured. */
static __always_inline struct hit_record* with_concrete_values(
    struct pt_regs* regs, const struct capture_program* program, struct hit_record* hit) {
  if (!queue_concrete_values(program, (const struct output_large*)(hit + 1), 0)) return hit;
  struct hit_record* longer =
      bpf_ringbuf_reserve(ring_of(hit->header.tid), sizeof(*hit) + CAPTURE_LONG_SIZE, 0);
  if (!longer) return hit;
  copy_words((__u64*)longer, (const __u64*)hit, sizeof(*hit) + CAPTURE_MAX_SIZE);
  bpf_ringbuf_discard(hit, BPF_RB_NO_WAKEUP);

  struct long_output* output = (struct long_output*)(longer + 1);
  copy_words((__u64*)(output->bytes + CAPTURE_MAX_SIZE), 0, CAPTURE_LONG_SIZE - CAPTURE_MAX_SIZE);
  output->queue.output_size = program->used;
  queue_concrete_values(program, (const struct output_large*)output, &output->queue);
#pragma nounroll
  for (__u64 i = 0; i < CAPTURE_MAX_CONCRETE_VALUES; i++) {
    if (!copy_concrete_value(regs, output, i)) break;
  }
  copy_words((__u64*)&output->queue, 0, sizeof(output->queue));
  return longer;
}

#endif
