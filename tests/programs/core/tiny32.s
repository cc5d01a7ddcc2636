# A 32-bit program that says that it runs, and waits.
.globl _start
_start:
  mov $4, %eax
  mov $1, %ebx
  mov $line, %ecx
  mov $1, %edx
  int $0x80
  mov $29, %eax
  int $0x80
line:
  .ascii "\n"
