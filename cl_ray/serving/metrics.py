"""Prometheus metrics by domain. Each router counts under its own label, and any of them reports for all."""

from collections import defaultdict, deque
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric, disable_created_metrics
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.exposition import generate_latest

from cl_ray.core.results import Route
from cl_ray.serving.messages import Service

RECENT = 200
BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


class Metrics:
    def __init__(self, router: str) -> None:
        disable_created_metrics()
        self.router, self._registry = router, CollectorRegistry()
        labels = ("router", "domain")
        ours: dict[str, Any] = {"namespace": "cl_ray", "registry": self._registry}
        self._requests = Counter("requests", "Predictions asked for, by HTTP status.", (*labels, "status"), **ours)
        self._seconds = Histogram("request_seconds", "Time to answer a prediction.", labels, buckets=BUCKETS, **ours)
        self._routed = Counter("routed_frames", "Frames whose domain the router chose.", labels, **ours)
        self._unknown = Counter("unknown_frames", "Routed frames that were unlike every domain.", labels, **ours)
        self._share = Gauge("unknown_share", f"The share of unknown among the last {RECENT} routed.", labels, **ours)
        self._recent: defaultdict[str, deque[bool]] = defaultdict(lambda: deque(maxlen=RECENT))

    def answered(self, domain: str, status: int, seconds: float) -> None:
        """`domain` is empty for a request that was refused before it had one."""
        self._requests.labels(self.router, domain, status).inc()
        if status == 200:
            self._seconds.labels(self.router, domain).observe(seconds)

    def routed(self, route: Route) -> None:
        recent = self._recent[route.domain]
        recent.append(route.unknown)
        self._routed.labels(self.router, route.domain).inc()
        self._unknown.labels(self.router, route.domain).inc(route.unknown)
        self._share.labels(self.router, route.domain).set(sum(recent) / len(recent))

    def collect(self) -> list[Metric]:
        return list(self._registry.collect())

    def exposition(self, others: Iterable[Metric], service: Service) -> bytes:
        families = {family.name: family for family in self.collect()}
        for family in others:
            families[family.name].samples += family.samples
        replicas = GaugeMetricFamily("cl_ray_replicas", "Running replicas of the expert.", labels=["domain"])
        failing = GaugeMetricFamily("cl_ray_update_failing", "1 if the live version cannot start.", labels=["domain"])
        for domain in sorted({*service.replicas, *service.problems}):
            replicas.add_metric([domain], service.replicas.get(domain, 0))
            failing.add_metric([domain], domain in service.problems)
        revision = GaugeMetricFamily("cl_ray_store_revision", "The newest revision read.", service.revision)
        everything: Any = SimpleNamespace(collect=lambda: [*families.values(), replicas, failing, revision])
        return generate_latest(everything)
