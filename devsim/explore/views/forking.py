"""The panel that forks a run, and hands its branches over as files."""

import asyncio
import io
from collections.abc import Callable

import panel as pn

from devsim.core.errors import InputError
from devsim.explore import export
from devsim.explore.access import Access
from devsim.explore.branches import Branch
from devsim.explore.exploration import Exploration
from devsim.explore.frames import on_the_clock
from devsim.explore.views.parts import Errand, Text, styled
from devsim.explore.views.whatifs import WhatIf, what_ifs


class Forking:
    """`cursor` returns the frame that is on show."""

    def __init__(self, exploration: Exploration, access: Access, cursor: Callable[[], int]) -> None:
        self._exploration, self._access, self._cursor = exploration, access, cursor
        self.branch = exploration.branches[0]
        """The one that is forked, exported and shown as a network."""
        self._errand, self._controls = Errand(), styled(pn.Column)
        self._which = styled(pn.widgets.Select, label="Branch", options=[self.branch.name])
        self._which.param.watch(lambda _: self._select(), "value")
        self._what = styled(pn.widgets.Select, label="What if")
        self._what.param.watch(lambda _: self._show_controls(), "value")
        self._name = styled(
            pn.widgets.TextInput, label="Name", placeholder="optional", max_length=60
        )
        fork = styled(pn.widgets.Button, label="Fork here", color="primary", margin=(8, 0))
        fork.on_click(lambda _: self._fork())
        self._remove = styled(pn.widgets.Button, label="Remove", width=76, align="end")
        self._remove.margin = (3, 0, 3, 6)
        self._remove.on_click(lambda _: self._drop())
        self._scenario = styled(
            pn.widgets.FileDownload, label="This branch as a scenario", callback=self._as_scenario
        )
        everything = styled(
            pn.widgets.FileDownload,
            label="All figures and tables",
            filename="exploration.zip",
            callback=self._as_archive,
        )
        self.view = styled(
            pn.Column,
            styled(pn.Row, self._which, self._remove),
            *(self._what, self._controls, self._name, fork, self._errand.view),
            *(Text("heading", "Export", margin=(14, 0, 2, 0)).view, self._scenario, everything),
        )
        self._select()

    def poll(self) -> None:
        self._errand.poll()

    def _select(self) -> None:
        branches = self._exploration.branches
        self.branch = next((b for b in branches if b.name == self._which.value), branches[0])
        self._remove.disabled = self.branch.parent is None
        self._scenario.filename = f"{export.file_stem(self.branch)}.yaml"
        settings = self.branch.simulation.settings
        self._makers = what_ifs(settings, self._exploration.network, self._access)
        chosen = self._what.value or next(iter(self._makers))
        self._what.param.update(options=list(self._makers), value=chosen)
        self._show_controls()

    def _show_controls(self) -> None:
        self._what_if: WhatIf = self._makers[self._what.value]()
        self._controls[:] = [self._what_if.view]
        self._errand.say()

    def _fork(self) -> None:
        try:
            name, actions = self._what_if.change()
        except InputError as error:
            return self._errand.say(error=str(error))
        frame = self._cursor()
        time = on_the_clock(self._exploration.times[frame])
        name, self._name.value = self._name.value.strip() or f"{name} at {time}", ""
        forked = self._exploration.fork(self.branch, frame, actions, name)
        return self._errand.expect(forked, f"Forking at {time} …", self._list)

    def _drop(self) -> None:
        if self.branch.parent:
            self._errand.expect(self._exploration.remove(self.branch), "Removing …", self._list)

    def _list(self, _: Branch | None) -> None:
        """The selection stays, so that the next what-if is an alternative to the last."""
        self._which.options = [branch.name for branch in self._exploration.branches]

    def _as_scenario(self) -> io.BytesIO:
        return io.BytesIO(export.scenario_text(self.branch, self._access).encode())

    async def _as_archive(self) -> io.BytesIO:
        exploration = self._exploration
        made = exploration.worker.submit(lambda: export.archive(exploration.branches, self._access))
        self._errand.expect(made, "Drawing the figures …", lambda _: None)
        return io.BytesIO(await asyncio.wrap_future(made))
