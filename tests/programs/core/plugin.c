/* NAME is its own function's name, so that two builds can be told apart. */
static int ready;

__attribute__((noipa)) int NAME(int value) { return value + 1; }

__attribute__((constructor)) static void start(void) { ready = NAME(1); }

int plugin_run(void) { return NAME(ready) + 1; }
