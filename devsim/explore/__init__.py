"""What-if exploration in a browser or a notebook: watch a run, fork it, compare."""

from devsim.explore.server import Explorer, serve

__all__ = ["Explorer", "serve"]
