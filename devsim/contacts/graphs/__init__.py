"""Static graphs: which pairs of devices can meet. Importing this registers every kind."""

from devsim.contacts.graphs import drawn, fixed, geometric, given
from devsim.contacts.graphs.static import Graph, StaticGraph

__all__ = ["Graph", "StaticGraph", "drawn", "fixed", "geometric", "given"]
