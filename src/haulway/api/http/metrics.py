"""Prometheus metrics. Parts keep plain counts; they are gathered only when someone asks."""

from collections import Counter
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.metrics_core import Metric as Family
from prometheus_client.registry import Collector

from haulway.api.backend import Backend, SafetyPlane
from haulway.api.gateway import Gateway
from haulway.flow.dispatcher import Dispatcher
from haulway.flow.tasks import TaskStatus
from haulway.safety.reports import Metric


class _Collector(Collector):
    def __init__(self, plane: SafetyPlane, gateway: Gateway) -> None:
        self._plane, self._gateway = plane, gateway

    def collect(self) -> Iterator[Family]:
        metrics = self._plane.gate.metrics() + self._gateway.metrics()
        if isinstance(self._plane, Backend):
            metrics += _flow_metrics(self._plane.dispatcher)
        for metric in metrics:
            kind = CounterMetricFamily if metric.kind == "counter" else GaugeMetricFamily
            family = kind(metric.name, metric.help, labels=metric.labels)
            for labels, value in metric.samples.items():
                family.add_metric(labels, value)
            yield family


def _flow_metrics(dispatcher: Dispatcher) -> list[Metric]:
    statuses = Counter(task.status for task in dispatcher.open_tasks.values())
    tasks: dict[tuple[str, ...], float] = {
        (status,): statuses[status] for status in (TaskStatus.PENDING, TaskStatus.RUNNING, TaskStatus.HELD)
    }
    alarms: dict[tuple[str, ...], float] = dict(Counter((alarm.kind,) for alarm in dispatcher.alarms.active))
    return [
        Metric("haulway_open_tasks", "gauge", "Tasks that have not ended", ("status",), tasks),
        Metric("haulway_active_alarms", "gauge", "Alarms whose cause is not gone", ("kind",), alarms),
    ]


def registry_for(plane: SafetyPlane, gateway: Gateway) -> CollectorRegistry:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(_Collector(plane, gateway))
    return registry
