"""What each carrier was doing when. Totals take flat memory; single spans are kept only on request."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum


class Doing(StrEnum):
    IDLE = "idle"
    RUNNING_EMPTY = "running empty"
    RUNNING_LOADED = "running loaded"
    HANDLING = "handling"
    WAITING_LOADED = "waiting loaded"
    FAULT = "fault"

    @classmethod
    def of(cls, running: bool, loaded: bool) -> "Doing":
        if running:
            return cls.RUNNING_LOADED if loaded else cls.RUNNING_EMPTY
        return cls.WAITING_LOADED if loaded else cls.IDLE


@dataclass(frozen=True, slots=True)
class Span:
    doing: Doing
    start_s: float
    end_s: float


class Activity:
    def __init__(self, now_s: Callable[[], float], keep_spans: bool) -> None:
        self._now_s = now_s
        self._keep_spans = keep_spans
        self._current: dict[str, tuple[Doing, float]] = {}
        self._totals_s: dict[str, dict[Doing, float]] = {}
        self._spans: dict[str, list[Span]] = {}

    @property
    def carriers(self) -> list[str]:
        return list(self._current)

    def note(self, carrier: str, doing: Doing) -> None:
        now_s = self._now_s()
        if carrier not in self._current:
            self._totals_s[carrier], self._spans[carrier] = dict.fromkeys(Doing, 0.0), []
        else:
            before, since_s = self._current[carrier]
            if before is doing:
                return
            self._totals_s[carrier][before] += now_s - since_s
            if self._keep_spans:
                _extend(self._spans[carrier], Span(before, since_s, now_s))
        self._current[carrier] = doing, now_s

    def totals_s(self, carrier: str) -> dict[Doing, float]:
        """Up to now."""
        doing, since_s = self._current[carrier]
        totals_s = dict(self._totals_s[carrier])
        totals_s[doing] += self._now_s() - since_s
        return totals_s

    def spans(self, carrier: str) -> list[Span]:
        """Up to now, without gaps. Empty unless the plant was asked to keep them."""
        spans = list(self._spans[carrier])
        if self._keep_spans:
            _extend(spans, Span(*self._current[carrier], self._now_s()))
        return spans


def _extend(spans: list[Span], span: Span) -> None:
    if spans and spans[-1].doing is span.doing:
        spans[-1] = Span(span.doing, spans[-1].start_s, span.end_s)
    elif span.end_s > span.start_s:
        spans.append(span)
