"""When each link of a graph fires. Importing this registers every kind."""

from devsim.contacts.timings import hawkes, poisson, renewal
from devsim.contacts.timings.timing import Timing

__all__ = ["Timing", "hawkes", "poisson", "renewal"]
