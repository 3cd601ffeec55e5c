"""A place to drop a file. Panel's own would send one of any size, and so lose the connection."""

from base64 import b64decode
from collections.abc import Callable
from typing import Any

import param
from panel.custom import JSComponent

from devsim.explore.access import MOST_UPLOADED


class Upload(JSComponent):
    """Calls `receive` with a file's name and bytes, or `refuse` with the name of a large one."""

    limit = param.Integer(MOST_UPLOADED)

    _esm = """
    export function render({model}) {
      const zone = document.createElement("label"), input = document.createElement("input")
      zone.className = "drop"
      input.type = "file"
      zone.append("Drop a trace or a scenario here, or click to choose", input)
      const send = (file) => {
        if (!file) return
        if (file.size > model.limit) return model.send_msg({name: file.name})
        const reader = new FileReader()
        reader.onload = () => {
          model.send_msg({name: file.name, content: reader.result.split("base64,")[1] ?? ""})
        }
        reader.readAsDataURL(file)
      }
      input.onchange = () => { send(input.files[0]); input.value = "" }
      zone.ondragover = (event) => event.preventDefault()
      zone.ondrop = (event) => { event.preventDefault(); send(event.dataTransfer.files[0]) }
      return zone
    }
    """

    def __init__(
        self, receive: Callable[[str, bytes], None], refuse: Callable[[str], None], **params: Any
    ) -> None:
        super().__init__(**params)  # type: ignore[no-untyped-call]
        self._receive, self._refuse = receive, refuse

    def _handle_msg(self, data: Any) -> None:
        if "content" in data:
            self._receive(str(data["name"]), b64decode(data["content"]))
        else:
            self._refuse(str(data["name"]))
