"""Keeps the interpreter busy with mixed work. It speaks as service.c does, and adds the CPU seconds
that the same work takes an untraced twin, which gets a turn on the same CPU after every 20."""

import json
import os
import re
import socket
import time


def serve() -> None:
    orders = [{"id": n, "name": f"no. {n}", "tags": sorted({n % 7, n % 5})} for n in range(200)]
    re.findall(r"item \d+", json.dumps(json.loads(json.dumps(orders))))


os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
to_twin, to_first = socket.socketpair()
if os.fork() == 0:
    to_twin.close()
    while to_first.recv(1):
        serve()  # so that its caches are as warm as the other's
        start = time.process_time()
        serve()
        to_first.send(str(time.process_time() - start).encode())
    os._exit(0)

input()
while True:
    served, longest, twins, end = 0, 0.0, [], time.monotonic() + 1
    while (start := time.monotonic()) < end:
        serve()
        served, longest = served + 1, max(longest, time.monotonic() - start)
        if served % 20 == 1:
            to_twin.send(b".")
            twins.append(float(to_twin.recv(64)))
    print(served, int(longest * 1e6), sum(twins) / len(twins), flush=True)
