"""The messages to and from one vehicle: which state is the newest, and whether the vehicle is still there.

Rules:
- A state that is older than one already seen is dropped. A vehicle's clock may step back and its headerId
  starts again when it reboots, so neither decides alone: in doubt, the vehicle is asked for a new state.
- Only a state shows that a vehicle is alive. A broken connection ends that at once, and silence ends it on a
  real link. `connection` is never judged by its age: a will is stamped long before it is sent.
"""

import asyncio
import math
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

from haulway.drivers.mqtt.link import Link
from haulway.vda5050.codec import TOPICS, Codec, MessageError
from haulway.vda5050.factsheet import Factsheet
from haulway.vda5050.model import (
    Action,
    ActionParameter,
    ActionState,
    BlockingType,
    Connection,
    ConnectionState,
    InstantActions,
    Message,
    State,
    Topic,
    Visualization,
)

LOGGED_MESSAGES = 40
LOGGED_BYTES = 16_384  # of one message
LISTED_ACTIONS = 50  # a vehicle may list every question that it has answered, until it is told to forget them
LISTED_WHILE_CHARGING = 1000  # more, since an order may interrupt the charging
LISTED_AT_MOST = 5000  # then the routine questions stop, well before its states are too large to be read
ASK_AGAIN_S = 10.0
CLEAR_AGAIN_S = 60.0
FACTSHEET_ASKS = 3  # a question or its answer may be lost, and some vehicles have none to give
DOUBTS_IN_A_ROW = 3  # a real link keeps order, so this many "old" states mean that the clock was set back

Kind = TypeVar("Kind", bound=Message)


class Logged(NamedTuple):
    at_unix_s: float
    topic: Topic
    payload: bytes
    fault: str | None = None


def action_state(state: State, action_id: str) -> ActionState | None:
    for action in state.action_states + state.instant_action_states:
        if action.action_id == action_id:
            return action
    return None


def parameters(values: Mapping[str, Any]) -> list[ActionParameter]:
    return [ActionParameter(key, value) for key, value in values.items()]


class Channel:
    def __init__(self, codec: Codec, link: Link, wall_s: Callable[[], float], last_id: int) -> None:
        self.codec = codec
        self.link = link
        self.state: State | None = None
        self.seen: State | Visualization | None = None  # the newest position, for display only
        self.factsheet = Factsheet()
        self.alive = False
        self.hibernates = False
        self.heard_s = -math.inf
        self.asked_s = -math.inf
        self.unreadable: str | None = None  # why its last state could not be read
        self.log: deque[Logged] = deque(maxlen=LOGGED_MESSAGES)
        self.last_id = last_id
        self._loop = asyncio.get_running_loop()
        self._wall_s = wall_s
        self._questions: deque[str] = deque(maxlen=4)  # stateRequests sent since the last good state
        self._doubts = 0
        self._factsheet_asks = 0
        self._factsheet_due_s = -math.inf
        self._cleared_s = -math.inf

    def new_id(self) -> str:
        """Digits only, as some vehicles need, and from the clock, so that a new database repeats none."""
        self.last_id = max(self.last_id + 1, int(self._wall_s() * 1000))
        return str(self.last_id)

    def send(self, message: Message) -> bool:
        topic, payload = TOPICS[type(message)], self.codec.encode(message)
        sent = self.link.publish(self.codec.topics[topic], payload)
        self._note(topic, payload, None if sent else "not sent: no link to the broker")
        return sent

    def send_instant(self, action_type: str, action_id: str = "", values: Mapping[str, Any] = {}) -> str:
        action = Action(action_type, action_id or self.new_id(), BlockingType.NONE, parameters(values))
        self.send(InstantActions([action]))
        return action.action_id

    def ask(self) -> None:
        self.asked_s = self._loop.time()
        if self.link.connected:
            self._questions.append(self.send_instant("stateRequest"))

    def take_state(self, payload: bytes) -> State | None:
        """The state, if it is readable and the newest."""
        state = self._read(State, payload)
        self.unreadable = None if state else self.log[-1].fault
        if state is None:
            return None
        if self.state and state.timestamp <= self.state.timestamp and not self._follows(self.state, state):
            self.log[-1] = self.log[-1]._replace(fault="ignored: not newer than the last state")
            return None
        self.state = self.seen = state
        self.hibernates = False
        self.alive, self.heard_s, self._doubts = True, self._loop.time(), 0
        self._questions.clear()
        # It should be retained, but a broker that has restarted has lost it.
        if not self.factsheet.serial_number and self.heard_s > self._factsheet_due_s:
            self._factsheet_asks += 1
            again = self._factsheet_asks < FACTSHEET_ASKS
            self._factsheet_due_s = self.heard_s + ASK_AGAIN_S if again else math.inf
            self.send_instant("factsheetRequest")
        if (
            len(state.instant_action_states) > LISTED_ACTIONS
            and self.heard_s > self._cleared_s + CLEAR_AGAIN_S
        ):
            self._cleared_s = self.heard_s
            self.send_instant("clearInstantActions")
        return state

    def _follows(self, last: State, state: State) -> bool:
        same_time = state.timestamp == last.timestamp
        if same_time and state.header_id == last.header_id:
            return False
        if state.header_id == last.header_id + 1 or (same_time and state.header_id > last.header_id):
            return True
        if any(action_state(state, question) for question in self._questions):
            return True
        self._doubts += 1
        if not self._questions:
            self.ask()
        return self.link.real and self._doubts >= DOUBTS_IN_A_ROW

    def take_connection(self, payload: bytes) -> bool:
        """False if the vehicle has gone."""
        connection = self._read(Connection, payload)
        if connection is None:
            return True
        self.hibernates = connection.connection_state is ConnectionState.HIBERNATING
        if online := connection.connection_state is ConnectionState.ONLINE:
            self.ask()
        return online

    def take_factsheet(self, payload: bytes) -> None:
        self.factsheet = self._read(Factsheet, payload) or self.factsheet

    def take_visualization(self, payload: bytes) -> None:
        try:
            seen = self.codec.decode(Visualization, payload)
        except MessageError:
            return  # not logged: several arrive each second, and would push out all else
        if seen.position:
            self.seen = seen

    def _read(self, kind: type[Kind], payload: bytes) -> Kind | None:
        try:
            message = self.codec.decode(kind, payload)
        except MessageError as error:
            self._note(TOPICS[kind], payload, str(error))
            return None
        self._note(TOPICS[kind], payload, None)
        return message

    def _note(self, topic: Topic, payload: bytes, fault: str | None) -> None:
        self.log.append(Logged(self._wall_s(), topic, payload[:LOGGED_BYTES], fault))
