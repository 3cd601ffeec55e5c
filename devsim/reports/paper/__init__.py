"""The kinds of figure that the paper has. Any scenario with the right probes can ask for them."""

from devsim.reports.paper import impulse, influence, ipr_panels, null_models, prediction

__all__ = ["impulse", "influence", "ipr_panels", "null_models", "prediction"]
