"""Flow control. Without it, a slow browser would fall ever further behind, and its controls too."""

import param
from panel.custom import JSComponent


class RenderAck(JSComponent):
    """The browser copies `sent` to `seen` once it has painted what came before."""

    sent = param.Integer(0)
    seen = param.Integer(0)

    _esm = """
    export function render({model}) {
      const answer = () => requestAnimationFrame(() => setTimeout(() => model.seen = model.sent))
      model.on("sent", answer)
      answer()
    }
    """
