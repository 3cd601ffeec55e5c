"""Who meets whom, and when. No torch."""

from devsim.contacts import mobility as mobility
from devsim.contacts import recorded as recorded
from devsim.contacts import synthetic as synthetic
