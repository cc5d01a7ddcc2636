/* Uprobes without a tracer: bare_probes empty|count PID FILE [r]OFFSET... attaches until SIGINT, as
 * a uretprobe after an r. `empty` runs an empty BPF program, the least that the probes can cost.
 * `count` ends by printing each one's hits, a line each. */
#include <linux/bpf.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { UPROBE_MULTI = 48, FIRST_SITE_WORD = 4 };

struct multi_link {
  uint32_t program, target, attach_type, link_flags;
  const char* path;
  const uint64_t *offsets, *reference_counters, *cookies;
  uint32_t count, on_return, pid, padding;
};

static int bpf(int command, const void* attributes, size_t size) {
  const long result = syscall(SYS_bpf, command, attributes, size);
  if (result >= 0) return (int)result;
  perror("bare_probes");
  exit(1);
}

/* Adds one to the cookie's cell of `counts`; without that map, only its last two lines run. */
static int load_program(int counts) {
  const struct bpf_insn code[] = {
      {BPF_JMP | BPF_CALL, .imm = BPF_FUNC_get_attach_cookie},
      {BPF_STX | BPF_MEM | BPF_W, BPF_REG_10, BPF_REG_0, .off = -4},
      {BPF_ALU64 | BPF_MOV | BPF_X, BPF_REG_2, BPF_REG_10},
      {BPF_ALU64 | BPF_ADD, BPF_REG_2, .imm = -4},
      {BPF_LD | BPF_DW, BPF_REG_1, BPF_PSEUDO_MAP_FD, .imm = counts},
      {0},
      {BPF_JMP | BPF_CALL, .imm = BPF_FUNC_map_lookup_elem},
      {BPF_JMP | BPF_JEQ, BPF_REG_0, .off = 2},
      {BPF_ALU64 | BPF_MOV, BPF_REG_1, .imm = 1},
      {BPF_STX | BPF_ATOMIC | BPF_DW, BPF_REG_0, BPF_REG_1, .imm = BPF_ADD},
      {BPF_ALU64 | BPF_MOV},
      {BPF_JMP | BPF_EXIT},
  };
  const size_t length = sizeof code / sizeof *code;
  static union bpf_attr load;
  load.prog_type = BPF_PROG_TYPE_KPROBE;
  load.expected_attach_type = UPROBE_MULTI;
  load.insn_cnt = counts < 0 ? 2 : length;
  load.insns = (uintptr_t)(code + length - load.insn_cnt);
  load.license = (uintptr_t) "MIT";
  return bpf(BPF_PROG_LOAD, &load, sizeof load);
}

static void attach(struct multi_link link, char** sites, uint32_t site_count) {
  uint64_t* offsets = calloc(site_count, sizeof *offsets);
  uint64_t* cookies = calloc(site_count, sizeof *cookies);
  for (uint32_t site = 0; site < site_count; ++site) {
    if ((sites[site][0] == 'r') != link.on_return) continue;
    offsets[link.count] = strtoull(sites[site] + link.on_return, NULL, 10);
    cookies[link.count++] = site;
  }
  link.offsets = offsets;
  link.cookies = cookies;
  if (link.count > 0) bpf(BPF_LINK_CREATE, &link, sizeof link);
  free(offsets);
  free(cookies);
}

int main(int argc, char** argv) {
  const uint32_t site_count = argc - FIRST_SITE_WORD;
  const union bpf_attr map = {
      .map_type = BPF_MAP_TYPE_ARRAY, .key_size = 4, .value_size = 8, .max_entries = site_count};
  const int counts = strcmp(argv[1], "count") == 0 ? bpf(BPF_MAP_CREATE, &map, 16) : -1;
  struct multi_link link = {load_program(counts), .attach_type = UPROBE_MULTI, .path = argv[3],
                            .pid = atoi(argv[2])};
  for (; link.on_return < 2; ++link.on_return) attach(link, argv + FIRST_SITE_WORD, site_count);

  sigset_t interrupt;
  sigemptyset(&interrupt);
  sigaddset(&interrupt, SIGINT);
  sigprocmask(SIG_BLOCK, &interrupt, NULL);
  fputs("attached\n", stderr);
  sigwaitinfo(&interrupt, NULL);
  for (uint32_t site = 0; counts >= 0 && site < site_count; ++site) {
    uint64_t hits = 0;
    static union bpf_attr lookup;
    lookup.map_fd = counts;
    lookup.key = (uintptr_t)&site;
    lookup.value = (uintptr_t)&hits;
    bpf(BPF_MAP_LOOKUP_ELEM, &lookup, sizeof lookup);
    printf("%llu\n", (unsigned long long)hits);
  }
  return 0;
}
