"""Graphs that the user brings: an edge-list file or a NetworkX graph."""

import hashlib
import json
from collections.abc import Mapping, Set
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import model_validator

from devsim.contacts.graphs.static import Graph, StaticGraph
from devsim.contacts.readers.options import Columns
from devsim.contacts.trace import id_order
from devsim.core.errors import InputError
from devsim.core.places import cache, replacing
from devsim.core.settings import InputPath


class EdgeList(Graph):
    """A table with a row for each link: its two devices, and perhaps a weight."""

    kind: Literal["edge_list"] = "edge_list"

    path: InputPath
    """The table, as text or Parquet, plain or compressed."""

    columns: Columns | None = None
    """Each column's role in order (`[i, j, weight]`, `_` to skip one), or `{role: name}`."""

    header: bool | None = None
    """Whether the first row names the columns, where the file leaves that open."""

    decimal: Literal["point", "comma"] | None = None
    """The weights' decimal mark, where the numbers leave it open."""

    skip_bad_rows: bool = False
    """Drop and count malformed rows, rather than stop at the first."""

    @classmethod
    def not_inherited(cls, given: Set[str], is_same_kind: bool) -> Set[str]:
        of_the_file = cls.model_fields.keys() - Graph.model_fields.keys()
        return of_the_file if "path" in given else set()

    def draw(self, random: np.random.Generator) -> StaticGraph:
        from devsim.contacts.graphs.edge_list import read_edge_list

        return read_edge_list(
            self.path, self.columns, self.header, self.decimal, self.skip_bad_rows
        )


class NetworkX(Graph):
    """A NetworkX graph, with its lone devices, node attributes and edge weights."""

    kind: Literal["networkx"] = "networkx"

    path: InputPath
    """A JSON file of `networkx.node_link_data`. From Python, `data` may give the graph instead."""

    @model_validator(mode="before")
    @classmethod
    def _store_data(cls, keys: Any) -> Any:
        if not isinstance(keys, Mapping) or "data" not in keys:
            return keys
        return {key: keys[key] for key in keys if key != "data"} | {"path": _stored(keys["data"])}

    def draw(self, random: np.random.Generator) -> StaticGraph:
        try:
            return _from_node_links(json.loads(self.path.read_bytes()))
        except (ValueError, KeyError, TypeError, OSError) as error:
            raise InputError(
                f"{self.path.name} is not JSON from networkx.node_link_data ({error!r}). "
                "For a table of links, use kind: edge_list."
            ) from None


def _stored(graph: Any) -> Path:
    """Write a graph to a file named by its content, which workers and checksums can then use."""
    if not hasattr(graph, "is_multigraph"):
        raise InputError(f"`data` must be a NetworkX graph, not {type(graph).__name__}.")
    nodes = [
        {str(key): str(value) for key, value in known.items()} | {"id": str(node)}
        for node, known in sorted(graph.nodes(data=True), key=lambda item: str(item[0]))
    ]
    if len({node["id"] for node in nodes}) < len(nodes):
        raise InputError("Two nodes have the same name as text, as 1 and '1' do. Relabel one.")
    ends = sorted(
        (*sorted((str(one), str(other))), str(weight))
        for one, other, weight in graph.edges(data="weight")
    )
    edges = [
        {"source": one, "target": other} | ({} if weight == "None" else {"weight": weight})
        for one, other, weight in ends
    ]
    content = json.dumps({"nodes": nodes, "edges": edges}, sort_keys=True).encode()
    path = cache("graphs") / f"{hashlib.sha256(content).hexdigest()}.json"
    with replacing(path) as partial:
        partial.write_bytes(content)
    return path


def _from_node_links(data: Any) -> StaticGraph:
    known = {str(node["id"]): node for node in data["nodes"]}
    names = list(known)
    ids = [names[k] for k in id_order(names)]
    index = {name: k for k, name in enumerate(ids)}
    edges = data["links"] if "links" in data else data["edges"]  # D3 says links.
    one, other = (
        np.array([index[str(edge[end])] for edge in edges], np.int32)
        for end in ("source", "target")
    )
    weighted = any("weight" in edge for edge in edges)
    weights = np.array([float(edge.get("weight", 1)) for edge in edges]) if weighted else None
    keys = sorted({key for node in known.values() for key in node} - {"id"})
    attributes = {key: [str(known[name].get(key, "")) for name in ids] for key in keys}
    return StaticGraph(ids, one, other, weights, attributes).simplified()
