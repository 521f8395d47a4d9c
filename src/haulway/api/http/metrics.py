"""Prometheus metrics. Parts keep plain counts; they are gathered only when someone asks."""

from collections import Counter
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.metrics_core import Metric as Family
from prometheus_client.registry import Collector

from haulway.api.backend import Backend
from haulway.api.gateway import Gateway
from haulway.flow.tasks import TaskStatus
from haulway.safety.reports import Metric


class _SiteCollector(Collector):
    def __init__(self, backend: Backend, gateway: Gateway) -> None:
        self._backend, self._gateway = backend, gateway

    def collect(self) -> Iterator[Family]:
        for metric in (*self._backend.gate.metrics(), *self._gateway.metrics(), *self._flow()):
            kind = CounterMetricFamily if metric.kind == "counter" else GaugeMetricFamily
            family = kind(metric.name, metric.help, labels=metric.labels)
            for labels, value in metric.samples.items():
                family.add_metric(labels, value)
            yield family

    def _flow(self) -> list[Metric]:
        dispatcher = self._backend.dispatcher
        tasks = Counter(task.status for task in dispatcher.open_tasks.values())
        statuses = (TaskStatus.PENDING, TaskStatus.RUNNING, TaskStatus.HELD)
        return [
            Metric(
                "haulway_open_tasks",
                "gauge",
                "Tasks that have not ended",
                ("status",),
                {(status,): tasks[status] for status in statuses},
            ),
        ]


def registry_for(backend: Backend, gateway: Gateway) -> CollectorRegistry:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(_SiteCollector(backend, gateway))
    return registry
