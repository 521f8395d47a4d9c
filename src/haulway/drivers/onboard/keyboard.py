"""A handle made of a terminal's keys, for the simulator.

A terminal tells of presses only, so a key counts as held until just after its next repeat is due.
"""

import asyncio
import os
import termios
import tty
from collections.abc import Callable, Mapping
from contextlib import suppress

from haulway.vehicle.manual import MODE_HOLD_S, Reading
from haulway.vehicle.modes import HandleMode

REPEAT_S = 0.6
HELD = {  # what the key is on the handle, and for how long one press holds it
    "w": ("forward", REPEAT_S),
    "s": ("backward", REPEAT_S),
    "a": ("left", REPEAT_S),
    "d": ("right", REPEAT_S),
    "r": ("lift_up", 2.0),
    "f": ("lift_down", 2.0),
    "q": ("rotate_left", 0.2),
    "e": ("rotate_right", 0.2),
    "m": ("mode_button", MODE_HOLD_S + 0.3),
}
HELP = "Handle: m mode, w s a d drive, r f lift, q e table, + - speed, space e-stop, x signal off and on."


class KeyboardHandle:
    def __init__(self, terminal: int, more_keys: Mapping[str, Callable[[], object]]) -> None:
        """`terminal` is a file descriptor."""
        self._terminal, self._more_keys = terminal, more_keys
        self._loop = asyncio.get_running_loop()
        self._held_until_s: dict[str, float] = {}
        self._signal, self._emergency = True, False
        self._mode, self._speed_percent = HandleMode.DEFAULT, 50
        self._settings = termios.tcgetattr(terminal)
        tty.setcbreak(terminal)
        self._loop.add_reader(terminal, self._typed)

    def close(self) -> None:
        self._loop.remove_reader(self._terminal)
        with suppress(termios.error):  # it may have gone
            termios.tcsetattr(self._terminal, termios.TCSANOW, self._settings)

    def read(self) -> Reading:
        now_s = self._loop.time()
        held = {name: until_s > now_s for name, until_s in self._held_until_s.items()}
        return Reading(
            signal=self._signal,
            emergency=self._emergency,
            mode=self._mode,
            speed_percent=self._speed_percent,
            **held,
        )

    def ask_for(self, mode: HandleMode) -> None:
        self._mode = mode

    def _typed(self) -> None:
        try:
            keys = os.read(self._terminal, 64)
        except OSError:
            keys = b""
        if not keys:  # the terminal has gone, and the person with it
            self._signal = False
            self._loop.remove_reader(self._terminal)
        for key in keys.decode(errors="ignore").lower():
            if key in HELD:
                name, hold_s = HELD[key]
                self._held_until_s[name] = self._loop.time() + hold_s
            elif key in "+-":
                self._speed_percent = min(max(self._speed_percent + (10 if key == "+" else -10), 0), 100)
            elif key == " ":
                self._emergency = not self._emergency
            elif key == "x":
                self._signal = not self._signal
            elif key in self._more_keys:
                self._more_keys[key]()
