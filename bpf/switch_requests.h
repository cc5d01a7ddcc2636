/* What a thread of utrace passes to `announce_switch`. */
#ifndef UTRACE_SWITCH_REQUESTS_H
#define UTRACE_SWITCH_REQUESTS_H

#define SWITCHERS 4

/* The first two are joined with the thread's number among the switchers. */
#define SWITCH_BEGINS (1 * SWITCHERS)
#define SWITCH_ENDS (2 * SWITCHERS)
#define SWITCH_IS_ON (4 * SWITCHERS)

#endif
