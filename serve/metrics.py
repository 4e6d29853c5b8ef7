"""What `/metrics` tells Prometheus."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        self.requests = Counter(
            "analepsis_requests", "Requests answered.", ["route", "status"], registry=registry
        )
        self.seconds = Histogram(
            "analepsis_request_seconds",
            "Time to the end of an answer.",
            ["route"],
            buckets=(0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120),
            registry=registry,
        )
        self.open = Gauge("analepsis_open_requests", "Requests in progress.", registry=registry)
        self.stories = Counter(
            "analepsis_stories", "Stories written.", ["planner"], registry=registry
        )
        self.batch = Histogram(
            "analepsis_batch_size",
            "For each decoded request, the stories and plans in its batch.",
            ["planner"],
            buckets=(1, 2, 4, 8, 16, 32),
            registry=registry,
        )
