// The static binary's dlopen and dlerror. The real ones would bring the server's C library into a
// process that has another version of it built in, which can crash.

#include <stddef.h>

void* refuse_library(const char* path, int flags) __asm__("__wrap_dlopen");
const char* reason_for_refusal(void) __asm__("__wrap_dlerror");

void* refuse_library(const char* path, int flags) {
  (void)path;
  (void)flags;
  return NULL;
}

const char* reason_for_refusal(void) {
  return "this utrace is linked statically; fetch the file with debuginfod-find and give it to "
         "--debug-file";
}
