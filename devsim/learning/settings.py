"""The `learning` key of a scenario."""

from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveInt

from devsim.contacts.readers.options import Moment
from devsim.core.settings import Seed, Settings, added_later
from devsim.core.time import Duration
from devsim.learning import downloads, federated, positions, tables  # noqa: F401  Their kinds.
from devsim.learning.clocks import Clock, PoissonClock
from devsim.learning.datasets import Dataset, Digits
from devsim.learning.inits import Init, Shared
from devsim.learning.losses import CrossEntropy, Loss
from devsim.learning.models import Mlp, Model
from devsim.learning.optimizers import Optimizer, Sgd
from devsim.learning.partitions import ByOwner, Iid, Partition
from devsim.learning.privacy import Privacy


class Accept(Settings):
    """Keep a training step only if it lowers the loss on held-out samples (Appendix A)."""

    split: Literal["validation", "test"] = "validation"
    """Samples taken out of the training set, or the test set itself as in the paper."""
    samples: PositiveInt | None = None
    """How many. By default a tenth of the training set, or the whole test set."""
    tolerance: NonNegativeFloat = 1e-5
    """How far the loss must fall."""
    seed: Seed = None


def _usual_partition(given: dict[str, Any]) -> Partition:
    return ByOwner() if given.get("dataset", Digits()).names_owners else Iid()


class Learning(Settings):
    """What devices learn, and how."""

    dataset: Dataset = Field(default_factory=Digits)
    """The samples."""
    partition: Partition = Field(default_factory=_usual_partition)
    """Which device holds which. By default `iid`, or `owner` if an `owner` column is named."""
    data_start: Moment | None = added_later(None)
    """The samples' time at which the run starts: seconds, a date, or a time after their first."""
    model: Model = Field(default_factory=Mlp)
    """The architecture, the same on every device."""
    init: Init = Field(default_factory=Shared)
    """The starting weights."""
    optimizer: Optimizer = Field(default_factory=Sgd)
    """The update rule."""
    loss: Loss = Field(default_factory=CrossEntropy)
    """What training minimises, and so whether it is classification or regression."""
    batch_size: int = Field(32, ge=1, le=60_000)
    """The samples in a minibatch, drawn afresh without replacement. Fewer if a device has fewer."""
    clock: Clock = Field(default_factory=PoissonClock)
    """When devices train."""
    step_time: Duration = added_later(Duration(0))
    """How long a step keeps a device busy. Its gradient is taken first, and applied at the end."""
    reuse_features: bool = added_later(True)
    """Put each sample through a frozen backbone only once. Hooks then get features as inputs."""
    accept: Accept | None = None
    """Undo steps that do not help."""
    privacy: Privacy | None = added_later(None)
    """Train with differential privacy."""
    dtype: Literal["float32", "float64"] = "float32"
    """The precision of the weights."""
    tf32: bool = False
    """Let a GPU round the factors of float32 products to 10 bits, for speed. A CPU ignores it."""
