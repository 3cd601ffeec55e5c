"""One tab: its scenario, its branches, and the views of them."""

from functools import partial

import panel as pn
from markupsafe import Markup

from devsim.core.time import readable
from devsim.explore.access import Access
from devsim.explore.exploration import Exploration
from devsim.explore.views.mixing_view import MixingView
from devsim.explore.views.parts import Text, card, styled
from devsim.explore.views.player import Player
from devsim.explore.views.render_ack import RenderAck
from devsim.explore.views.setup import Setup
from devsim.explore.worker import Worker
from devsim.scenario.schema import Scenario

TICK_MILLISECONDS = 80
SCENARIO, WHAT_IF, MIXING = "Scenario", "What if", "Mixing"


class Page:
    """It is in `open_pages` from when a browser connects until the tab is closed."""

    def __init__(self, launched: Scenario, open_pages: set["Page"]) -> None:
        self._open_pages = open_pages
        self._player: Player | None = None
        self._mixing: MixingView | None = None
        self._opening: Exploration | None = None
        self._tabs = styled(
            pn.widgets.RadioButtonGroup,
            options=[SCENARIO, WHAT_IF, MIXING],
            value=WHAT_IF,
            css_classes=["views"],
            width=290,
            align="center",
        )
        self._tabs.param.watch(lambda _: self._arrange(), "value")
        self._about = Text(
            "about", "Starting …", align="center", margin=(0, 20), styles={"min-width": "0"}
        )
        brand = Text("brand", "devsim", align="center", width=80).view
        self._render_ack = RenderAck(width=0, height=0, margin=0)  # type: ignore[no-untyped-call]
        bar = styled(
            pn.Row,
            self._tabs,
            self._about.view,
            brand,
            self._render_ack,
            css_classes=["bar"],
            height=46,
        )
        self._side = card(width=296, sizing_mode="stretch_height", css_classes=["card", "scrolls"])
        self._main = styled(pn.Column, sizing_mode="stretch_both")
        body = styled(pn.Row, self._side, self._main, sizing_mode="stretch_both", margin=4)
        self.view = styled(pn.Column, bar, body, css_classes=["page"], sizing_mode="stretch_both")
        # Nothing starts before the connection, which only the page's own origin can make.
        pn.state.onload(partial(self._connect, launched))

    def _connect(self, launched: Scenario) -> None:
        self._access, self._mixer = Access(launched), Worker()
        self._open_pages.add(self)
        self._session = pn.state.curdoc.session_context.session  # type: ignore[union-attr]
        pn.state.on_session_destroyed(lambda _: self.close())
        pn.state.add_periodic_callback(self._tick, TICK_MILLISECONDS)
        self._setup = Setup(launched, self._access, self._start)
        self._side[:] = [self._setup.errand.view]
        self._setup.open()

    def close(self) -> None:
        for worker in self._workers():
            worker.close()
        self._access.close()
        self._open_pages.discard(self)

    def _workers(self) -> list[Worker]:
        explorations = (self._opening, self._player and self._player.exploration)
        return [self._mixer, *(one.worker for one in explorations if one)]

    def _start(self, scenario: Scenario) -> None:
        """Open a scenario. The one on show stays until the new one is known to work."""
        if self._opening:
            self._opening.worker.close()
        self._opening = opening = Exploration(scenario)
        self._setup.errand.expect(opening.opened, "Starting …", lambda _: self._adopt(opening))

    def _adopt(self, exploration: Exploration) -> None:
        if self._player:
            self._player.exploration.worker.close()
        self._player, self._mixing, self._opening = Player(exploration, self._access), None, None
        network = exploration.network
        facts = (
            f"{network.size:,} devices · {round(network.expected_contacts()):,} contacts · "
            f"{readable(network.end)}"
        )
        description = exploration.scenario.description
        self._about.show(Markup("<b>{}</b> &ensp; {}").format(facts, description))
        self._setup.notes.show("\n".join(network.notes))
        self._arrange()

    def _arrange(self) -> None:
        tab, player = self._tabs.value, self._player
        if player and tab == MIXING:
            self._mixing = self._mixing or MixingView(player.exploration, self._mixer)
            side, main = self._mixing.controls, [self._mixing.view]
        elif player:
            side, main = player.forking.view if tab == WHAT_IF else self._setup.view, [player.view]
        else:
            side, main = self._setup.view, []
        for place, views in ((self._side, [side]), (self._main, main)):
            if list(place) != views:
                place[:] = views

    def _tick(self) -> None:
        # A lost connection may come back, so work is only held until the session is dropped.
        is_connected = self._session.connection_count > 0
        for worker in self._workers():
            worker.hold(not is_connected)
        if is_connected and self._render_ack.seen == self._render_ack.sent:
            with pn.io.hold():
                self._setup.errand.poll()
                if self._setup.errand.has_failed and not self._player:
                    self._arrange()
                if self._mixing:
                    self._mixing.tick()
                if self._player and self._player.tick():
                    self._render_ack.sent += 1
