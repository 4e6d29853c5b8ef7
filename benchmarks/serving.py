"""A server's stories a second and latency, for one client and for sixteen.

    analepsis serve starter-prose starter &
    python benchmarks/serving.py [--url http://127.0.0.1:8000] [--seconds 60] [--kind prose]

Each client asks for one short story, and for the next as soon as it has it. The last line is for
one client, while the server also writes 2,000 words of prose, or the largest answer of BPOT.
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


def short(kind: str) -> list[dict[str, Any]]:
    stories = sample.stories()
    if kind == "bpot":
        return [{"text": story.sentences[0]} for story in stories]
    return [{"outline": story.sentences[:3], "words": 60} for story in stories]


def long(kind: str) -> dict[str, Any]:
    if kind == "bpot":
        return {"text": "Terry was asleep.", "length": 50, "n": 16, "beams": 4}
    events = [sentence for story in sample.stories()[-3:] for sentence in story.sentences]
    return {"outline": events[:12], "words": 2000}


def _post(url: str, **fields: object) -> Any:
    body, headers = json.dumps(fields).encode(), {"Content-Type": "application/json"}
    return urllib.request.urlopen(urllib.request.Request(url, body, headers))


def measure(url: str, asks: list[dict[str, Any]], clients: int, seconds: float) -> dict[str, float]:
    numbers = count()

    def client(_: int) -> list[float]:
        latencies = []
        while (asked := time.monotonic()) < started + seconds:
            number = next(numbers)
            with _post(url, **asks[number % len(asks)], seed=number) as response:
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
    parser.add_argument("--kind", choices=["prose", "bpot"], default="prose")
    arguments = parser.parse_args()
    url, asks = f"{arguments.url.rstrip('/')}/v1/{arguments.kind}/story", short(arguments.kind)
    measure(url, asks, clients=2, seconds=0.1)  # Warms the server up.
    for clients in (1, 16):
        print(json.dumps(measure(url, asks, clients, arguments.seconds)), flush=True)
    with _post(url, **long(arguments.kind), seed=0, stream=True):  # Closing it cancels it.
        print(json.dumps(measure(url, asks, 1, arguments.seconds) | {"beside_a_long_one": True}))


if __name__ == "__main__":
    main()
