// recorded CALLS THREADS: makes that many calls, spread over threads that run one after another.

#include <pthread.h>
#include <stdlib.h>

#define TRACED __attribute__((noipa))

enum { kCallsInRequest = 10 };

TRACED int parse_field(int field) { return field % 7; }
TRACED int lookup_price(int item) { return 100 + item % 13; }

TRACED int parse_request(int request) {
  int sum = 0;
  for (int field = 0; field < 4; ++field) sum += parse_field(request + field);
  return sum;
}

TRACED int handle_request(int request) {
  int sum = parse_request(request);
  for (int item = 0; item < 4; ++item) sum += lookup_price(request + item);
  return sum;
}

static void* serve(void* requests) {
  for (long request = 0; request < (long)requests; ++request) handle_request(request);
  return NULL;
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const long threads = atol(argv[2]);
  for (long count = 0; count < threads; ++count) {
    pthread_t thread;
    void* requests = (void*)(atol(argv[1]) / kCallsInRequest / threads);
    if (pthread_create(&thread, NULL, serve, requests) != 0) return 1;
    pthread_join(thread, NULL);
  }
}
