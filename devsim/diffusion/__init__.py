"""The theory: how influence spreads over contacts. No torch."""

from devsim.diffusion.analysis import Diffusion

__all__ = ["Diffusion"]
