"""The main view: a cursor that plays, steps and scrubs, and all that follows it."""

import time

import panel as pn
from markupsafe import Markup

from devsim.explore.access import Access
from devsim.explore.exploration import Exploration
from devsim.explore.frames import on_the_clock
from devsim.explore.views.curves import Curves
from devsim.explore.views.forking import Forking
from devsim.explore.views.network import NetworkView
from devsim.explore.views.parts import Text, card, styled

SPEEDS = {"slow": 4, "normal": 12, "fast": 60}
"""Frames a second, if the runs keep up."""
LONGEST_TICK = 0.5
CATCH_UP_REDRAW = 0.6
"""Seconds between drawings while runs catch up with the cursor, which needs the processor more."""


class Player:
    def __init__(self, exploration: Exploration, access: Access) -> None:
        self.exploration = exploration
        self._last = len(exploration.times) - 1
        self._position = 0.0
        self._is_playing, self._moved_at = False, 0.0
        self._shown: object = None
        self._drawn_at = 0.0
        self.forking = Forking(exploration, access, lambda: self.cursor)
        self._curves, self._network = Curves(exploration), NetworkView(exploration)
        self._play = styled(pn.widgets.Button, label="Play", color="primary", width=72)
        self._play.on_click(lambda _: self._set_playing(not self._is_playing))
        step = styled(pn.widgets.Button, label="Step", width=56, margin=(3, 6))
        step.on_click(lambda _: self._seek(min(self.cursor + 1, self._last)))
        self._speed = styled(pn.widgets.Select, options=SPEEDS, value=SPEEDS["normal"], width=88)
        self._slider = styled(
            pn.widgets.IntSlider, end=self._last, show_value=False, margin=(0, 18), align="center"
        )
        self._slider.param.watch(lambda event: self._scrub(event.new), "value")
        self._clock = Text("clock", width=250, align="center")
        controls = styled(pn.Row, self._play, step, self._speed, self._slider, self._clock.view)
        left = styled(pn.Column, self._network.view, self._curves.table, sizing_mode="stretch_both")
        self.view = styled(
            pn.Column,
            card(controls, sizing_mode="stretch_width"),
            styled(pn.Row, left, self._curves.view, sizing_mode="stretch_both"),
            sizing_mode="stretch_both",
        )

    @property
    def cursor(self) -> int:
        return int(self._position)

    def tick(self) -> bool:
        """Move on if playing, and draw what has changed. Return whether the curves were drawn."""
        self.forking.poll()
        if self._is_playing:
            self._move_on()
        selected, branches = self.forking.branch, self.exploration.branches
        is_catching_up = self.exploration.reached < self.exploration.horizon
        is_recent = time.monotonic() - self._drawn_at < CATCH_UP_REDRAW
        if is_catching_up and is_recent and self._shown and not self._is_playing:
            return False
        self._network.show(self.cursor, selected)
        state = (self.cursor, selected, [(b, b.frame, b.failure) for b in branches])
        if state == self._shown:
            return False
        self._shown, self._drawn_at = state, time.monotonic()
        self._curves.show(self.cursor, selected)
        self._show_time()
        return True

    def _move_on(self) -> None:
        before, self._moved_at = self._moved_at, time.monotonic()
        frames = self._speed.value * min(self._moved_at - before, LONGEST_TICK)
        self._position = max(self._position, min(self._position + frames, self.exploration.reached))
        self.exploration.run_to(min(int(self._position + frames) + 1, self._last))
        self._slider.value = self.cursor
        if self.cursor == self._last:
            self._set_playing(False)

    def _show_time(self) -> None:
        times, reached = self.exploration.times, self.exploration.reached
        is_behind = reached < self.exploration.horizon and not self._is_playing
        rest = (
            f"running: {on_the_clock(times[reached])}"
            if is_behind
            else f"of {on_the_clock(times[-1])}"
        )
        self._clock.show(
            Markup("{} <span>{}</span>").format(on_the_clock(times[self.cursor]), rest)
        )

    def _set_playing(self, is_playing: bool) -> None:
        self._is_playing, self._moved_at, self._shown = is_playing, time.monotonic(), None
        self._play.label = "Pause" if is_playing else "Play"
        if not is_playing:
            self.exploration.halt()
        elif self.cursor == self._last:
            self._position = 0

    def _scrub(self, frame: int) -> None:
        if frame != self.cursor:  # Otherwise the slider is only following the cursor.
            self._seek(frame)

    def _seek(self, frame: int) -> None:
        self._set_playing(False)
        self._position = self._slider.value = frame
        self.exploration.run_to(frame)
