"""Random-walk SGD, as in Cyffers, Bellet and Upadhyay, ICML 2024, with several walks."""

from typing import Literal

from pydantic import PositiveInt

from devsim.protocols.at_contacts import TrainsAtContacts
from devsim.protocols.protocol import Message
from devsim.protocols.view import Me, Peer


class RandomWalk(TrainsAtContacts):
    """A few models hop from device to device, and each new holder trains them.

    A model does not go straight back to its last holder. A device keeps a copy of the last model
    that it held, and does not train on its clock.
    """

    kind: Literal["random_walk"] = "random_walk"
    spacing: PositiveInt = 4
    """One in this many devices starts with a model."""
    steps: PositiveInt = 1
    """The steps that a new holder takes."""

    hands_over = True

    def setup(self, me: Me) -> None:
        me.state["holds"], me.state["from"] = me.index % self.spacing == 0, ""

    def send(self, me: Me, peer: Peer) -> Message | None:
        """A device with no model to pass on says whether it has room for one."""
        if self._passes(me, peer):
            return {"weights": me.weights}
        return {"has room": int(not me.state["holds"])}

    def receive(self, me: Me, peer: Peer, message: Message) -> None:
        if self._passes(me, peer) and message.get("has room", 1):
            me.state["holds"] = False
        if "weights" in message and not me.state["holds"]:
            me.state["holds"], me.state["from"] = True, peer.id
            me.weights = message["weights"]
            for _ in range(self.steps):
                me.take_step()

    def _passes(self, me: Me, peer: Peer) -> bool:
        return bool(me.state["holds"] and me.state["from"] != peer.id)
