/* `take` returns the four bytes that follow its call, and returns past them. They decode as pushes.
 */
#include <stdio.h>

__asm__(
    ".text\n"
    ".type take, @function\n"
    "take: mov (%rsp), %rdx; mov (%rdx), %eax; addq $4, (%rsp); ret\n"
    ".size take, . - take\n"
    ".type user, @function\n"
    "user: call take; .long 0x53525150; ret\n"
    ".size user, . - user\n");

unsigned user(void);

int main(void) {
  printf("took %x\n", user());
  return 0;
}
