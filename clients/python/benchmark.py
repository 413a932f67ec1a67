"""Times the client against the server at $BLOOMGATE_URL, on a filter that it then deletes."""

import time
import uuid

from bloomgate import Client

URLS = [f"https://example.com/section/{n % 977}/article-{n}?ref=home" for n in range(1_000_000)]


def measure(label, keys, call):
    started, cpu_started = time.perf_counter(), time.process_time()
    call(keys)
    elapsed, cpu = time.perf_counter() - started, time.process_time() - cpu_started
    scale = 1e6 / len(keys)
    print(f"{label:<18}{elapsed * scale:7.2f} µs a key, {cpu * scale:6.2f} of them in the client")


seen = Client().create(f"benchmark/{uuid.uuid4().hex}", {"capacity": 2e6, "fpr": 1e-6, "ttl": "1h"})
measure("add", [f"{url}&one" for url in URLS[:20_000]], lambda keys: list(map(seen.add, keys)))
measure("check", URLS[:20_000], lambda keys: list(map(seen.check, keys)))
measure("add_many", URLS, seen.add_many)
measure("check_many", URLS, seen.check_many)
measure("check_many, bytes", [url.encode() for url in URLS], seen.check_many)
seen.delete()
