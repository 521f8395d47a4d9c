"""The hoist service as a link to signals, so that its hoists are run by the PLC driver and its handshake.

Each frame of that handshake is one request. None can do harm by coming twice or late, so a request without an
answer is simply made again, and each goes by itself: a stop waits behind no poll and no other request.
"""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial

import msgspec
import structlog

from haulway.clock import loop_speed
from haulway.drivers.plc.handshake import Command
from haulway.drivers.plc.link import BLANK, Allowed, Link, Value
from haulway.drivers.plugin import AlarmBell
from haulway.drivers.services import messages
from haulway.drivers.vendor.line import Line, NoAnswerError, NotSentError, decoded, patiently, period_s, woken
from haulway.drivers.vendor.options import PollSeconds, Timeout, WebOptions
from haulway.site.plc_signals import LIFT

log = structlog.get_logger()

PATHS = {
    Command.CONTINUE: messages.DISPATCH,
    Command.GO_TO: messages.DISPATCH,
    Command.TAKE_IN: messages.RECEIVE_PALLET,
    Command.HAND_OUT: messages.TASK_RUN,
    Command.RESET: messages.HOIST_RESET,
}
RETRY_S = 0.5
MAX_WAITING_WRITES = 1000

Waiting = tuple[Callable[[], object], list[asyncio.Task[None]]]  # a callback, and the writes before it


class HoistOptions(WebOptions, frozen=True, kw_only=True):
    poll_s: PollSeconds = 0.1
    timeout_s: Timeout = 1


class HoistLink(Link):
    def __init__(
        self, hoists: Sequence[str], options: HoistOptions, line: Line[str], alarms: AlarmBell
    ) -> None:
        super().__init__(options.url or hoists[0])
        self.title = "the hoist service"
        self.values = {name: {role.name: BLANK[role.kind] for role in LIFT} for name in hoists}
        self._line, self._alarms, self._poll_s = line, alarms, options.poll_s
        self._wake = asyncio.Event()
        self.max_age_s = None if line.watch(self._wake.set) else options.poll_s + 4 * options.timeout_s
        self._writes: dict[asyncio.Task[None], None] = {}
        self._callbacks: list[Waiting] = []
        self._task: asyncio.Task[None] | None = None

    def start(self) -> None:
        self._task = asyncio.create_task(self._run(), name=f"hoist service {self.name}")

    def close(self) -> None:
        self.online = False
        self._line.close()
        for task in (self._task, *self._writes):
            if task:
                task.cancel()

    def write(self, device: str, outputs: Mapping[str, Value], allowed: Allowed | None = None) -> None:
        if not self.online:
            return
        command = Command(int(outputs["command"]))
        stops = not outputs["run"] and command is not Command.RESET
        floor = None if stops or command in (Command.CONTINUE, Command.RESET) else int(outputs["target"])
        path = messages.HOIST_STOP if stops else PATHS[command]
        self._send(path, messages.HoistCommand(device, int(outputs["seq"]), floor), allowed)

    def switch_off(self, device: str) -> None:
        self._send(messages.HOIST_STOP, messages.HoistCommand(device))

    def _send(self, path: str, command: messages.HoistCommand, allowed: Allowed | None = None) -> None:
        async def send() -> None:
            with suppress(NoAnswerError):  # the handshake repeats what is not acknowledged
                await patiently(partial(self._line.ask, path, msgspec.json.encode(command), allowed))

        if len(self._writes) < MAX_WAITING_WRITES:
            self._writes[sending := asyncio.create_task(send())] = None
            sending.add_done_callback(self._sent)

    def _sent(self, sending: asyncio.Task[None]) -> None:
        del self._writes[sending]
        self._wake.set()

    def after_scan(self, callback: Callable[[], object]) -> None:
        self._callbacks.append((callback, list(self._writes)))
        self._wake.set()

    async def _run(self) -> None:
        loop = asyncio.get_running_loop()
        heard_s = loop.time()
        while True:
            self._wake.clear()
            due = [one for one in self._callbacks if all(write.done() for write in one[1])]
            pause_s = None if self.max_age_s is None else period_s(self._poll_s)
            try:
                reply = await patiently(partial(self._line.ask, messages.FREE, b"{}"))
                self._take_in(decoded(reply, messages.Hoists))
                heard_s = loop.time()
            except NoAnswerError as error:
                pause_s = period_s(RETRY_S)
                if (
                    isinstance(error, NotSentError)
                    or loop.time() - heard_s >= (self.max_age_s or 0) * loop_speed()
                ):
                    self._fail(str(error))
                elif self.online:  # the old values must not pass for a new scan
                    due = []
            except Exception:
                log.exception("the hoists could not be followed", service=self.name)
                pause_s = period_s(RETRY_S)
                self._fail("cannot be followed; see the log")
            for callback, writes in due:
                self._callbacks.remove((callback, writes))
                callback()
            await woken(self._wake, pause_s)

    def _take_in(self, reply: messages.Hoists) -> None:
        states = {state.hoist: msgspec.structs.asdict(state) for state in reply.hoists}
        for name in sorted(self.values.keys() - states.keys()):
            raise NotSentError(f"does not list the hoist {name}")
        changed = [name for name, known in self.values.items() if not states[name].items() <= known.items()]
        for name in changed:
            self.values[name].update(states[name])
        if self.online:
            self._tell(changed)
            for scanned in self.on_scan:
                scanned()
        else:
            self._alarms.clear("hoists_offline", self.name)
            self._set_online(True)

    def _fail(self, why: str) -> None:
        self._set_online(False, why)
        remedy = "Check that it runs, its network, and its url in the site file."
        self._alarms.sound("hoists_offline", self.name, f"{self.title} {why}", remedy)
