/* The least that uprobes can cost: floor PID FILE [r]OFFSET... attaches an empty BPF program there,
 * as a uretprobe after an r, until its input ends. */
#include <linux/bpf.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { UPROBE_MULTI = 48 };

struct multi_link {
  uint32_t program, target, attach_type, link_flags;
  const char* path;
  const uint64_t *offsets, *reference_counters, *cookies;
  uint32_t count, on_return, pid, padding;
};

int main(int argc, char** argv) {
  const struct bpf_insn code[] = {{.code = BPF_ALU64 | BPF_MOV}, {.code = BPF_JMP | BPF_EXIT}};
  static union bpf_attr load;
  load.prog_type = BPF_PROG_TYPE_KPROBE;
  load.expected_attach_type = UPROBE_MULTI;
  load.insns = (uintptr_t)code;
  load.insn_cnt = 2;
  load.license = (uintptr_t) "MIT";
  const uint32_t program = syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof load);
  for (int word = 3; word < argc; ++word) {
    const uint32_t on_return = argv[word][0] == 'r';
    const uint64_t offset = strtoull(argv[word] + on_return, NULL, 10);
    const struct multi_link link = {
        program, 0, UPROBE_MULTI, 0, argv[2], &offset, NULL, NULL, 1, on_return, atoi(argv[1]), 0};
    if (syscall(SYS_bpf, BPF_LINK_CREATE, &link, sizeof link) < 0) {
      perror("floor");
      return 1;
    }
  }
  fputs("attached\n", stderr);
  return getchar() != EOF;
}
