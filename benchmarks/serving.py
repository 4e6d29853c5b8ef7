"""A server's stories a second and latency, for one client and for sixteen.

    analepsis serve RUN &
    python benchmarks/serving.py [--url http://127.0.0.1:8000] [--seconds 60]

Each client asks for one story of the usual length, and for the next as soon as it has it. The last
line is for one client, while the server also writes the largest answer that it allows.
"""

import argparse
import json
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from statistics import quantiles
from typing import Any

from stories import sample

LARGEST = {"text": "Terry was asleep.", "length": 50, "n": 16, "beams": 4, "stream": True}


def _post(url: str, **fields: object) -> Any:
    body, headers = json.dumps(fields).encode(), {"Content-Type": "application/json"}
    return urllib.request.urlopen(urllib.request.Request(url, body, headers))


def measure(url: str, clients: int, seconds: float) -> dict[str, float]:
    openings, numbers = [story.sentences[0] for story in sample.stories()], count()

    def client(_: int) -> list[float]:
        latencies = []
        while (asked := time.monotonic()) < started + seconds:
            number = next(numbers)
            with _post(url, text=openings[number % len(openings)], seed=number) as response:
                assert json.load(response)["stories"]
            latencies.append(time.monotonic() - asked)
        return latencies

    started = time.monotonic()
    with ThreadPoolExecutor(clients) as pool:
        latencies = [each for own in pool.map(client, range(clients)) for each in own]
    cuts = quantiles(latencies, n=20, method="inclusive")
    return {
        "clients": clients,
        "stories": len(latencies),
        "stories_a_second": round(len(latencies) / (time.monotonic() - started), 2),
        "p50": round(cuts[9], 2),
        "p95": round(cuts[18], 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", default="http://127.0.0.1:8000")
    parser.add_argument("--seconds", type=float, default=60)
    arguments = parser.parse_args()
    url = arguments.url.rstrip("/") + "/v1/bpot/story"
    measure(url, clients=2, seconds=0.1)  # Warms the server up.
    for clients in (1, 16):
        print(json.dumps(measure(url, clients, arguments.seconds)), flush=True)
    with _post(url, **LARGEST):  # Closing it cancels it.
        print(json.dumps(measure(url, 1, arguments.seconds) | {"beside_the_largest": True}))


if __name__ == "__main__":
    main()
