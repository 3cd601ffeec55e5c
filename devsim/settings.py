"""The keys of a scenario as classes, for an editor and a type checker to follow.

Their fields are the keys in the scenario reference. `devsim.Scenario` takes them wherever it takes
a mapping or the name of a kind.
"""

from devsim.adversaries.aggregators import GeometricMedian, Krum, Median, TrimmedMean
from devsim.adversaries.attack import Honest
from devsim.adversaries.balance import Balance
from devsim.adversaries.clipping import ClippedGossip
from devsim.adversaries.data_poisoning import Backdoor, LabelFlip
from devsim.adversaries.model_poisoning import Alie, FreeRider, SignFlip
from devsim.adversaries.model_poisoning import Noise as NoiseAttack
from devsim.adversaries.screen import Screen
from devsim.adversaries.screen_aware import ScreenAware
from devsim.backends.pretrained import Pretrained
from devsim.contacts.graphs.drawn import (
    BarabasiAlbert,
    ErdosRenyi,
    RandomRegular,
    SmallWorld,
    StochasticBlock,
)
from devsim.contacts.graphs.fixed import Complete, Lattice, Ring
from devsim.contacts.graphs.geometric import Geometric
from devsim.contacts.graphs.given import EdgeList, NetworkX
from devsim.contacts.mobility import RandomWaypoint
from devsim.contacts.recorded import Recorded
from devsim.contacts.synthetic import Synthetic
from devsim.contacts.timings.hawkes import Hawkes
from devsim.contacts.timings.poisson import Poisson
from devsim.contacts.timings.rates import Equal, Lognormal, Weights
from devsim.contacts.timings.renewal import PowerLaw, Regular
from devsim.contacts.timings.rhythm import Daily, Weekly
from devsim.core.time import Duration
from devsim.engine.conditions import BandwidthSource, Churn, Energy, Links, Policy
from devsim.engine.impulse import Impulse, Perturbation
from devsim.engine.interventions import Intervention
from devsim.engine.selectors import Cut, Selector
from devsim.learning.clocks import PoissonClock, RegularClock
from devsim.learning.datasets import Arrays, Digits, ImageFolder
from devsim.learning.downloads import Cifar10, FashionMnist, Mnist
from devsim.learning.federated import HuggingFace, Leaf
from devsim.learning.inits import FromFile, Gain, Independent, Shared
from devsim.learning.losses import (
    Balanced,
    BinaryCrossEntropy,
    CrossEntropy,
    Huber,
    Mae,
    Mse,
    VirtualTeacher,
)
from devsim.learning.models import Cnn, LastValue, Linear, Mlp
from devsim.learning.optimizers import Adam, AdamW, Sgd
from devsim.learning.partitions import (
    ByAttribute,
    ByOwner,
    Dirichlet,
    Iid,
    LabelShards,
    SharedPool,
    Zipf,
)
from devsim.learning.positions import NextPosition
from devsim.learning.privacy import Privacy
from devsim.learning.schedules import Cosine, Exponential, LinearDecay
from devsim.learning.settings import Accept, Learning
from devsim.learning.tables import Table
from devsim.probes.attack import AttackProbe
from devsim.probes.epsilon import Epsilon
from devsim.probes.evaluation import Accuracy, Evaluation
from devsim.probes.influence import Influence
from devsim.probes.ipr import Ipr
from devsim.probes.membership import Membership
from devsim.probes.residual import Residual
from devsim.probes.variance import Variance
from devsim.protocols.a2cid2 import A2cid2
from devsim.protocols.ad_psgd import AdPsgd
from devsim.protocols.age_weighted import AgeWeighted
from devsim.protocols.average import Average
from devsim.protocols.cached import Cached
from devsim.protocols.cached_dfl import CachedDfl
from devsim.protocols.central import Central
from devsim.protocols.channels import Layers, Noise, Quantise, TopK
from devsim.protocols.decdiff import DecDiff
from devsim.protocols.fedavg import FedAvg
from devsim.protocols.fedper import FedPer
from devsim.protocols.fedprox import FedProx
from devsim.protocols.gradient_tracking import GradientTracking
from devsim.protocols.group import Group as GroupProtocol
from devsim.protocols.isolated import Isolated
from devsim.protocols.opportunistic import Opportunistic
from devsim.protocols.partitioned import Partitioned
from devsim.protocols.push import Push, PushSum
from devsim.protocols.quantised import Quantised
from devsim.protocols.random_walk import RandomWalk
from devsim.protocols.rescaled import Rescaled
from devsim.protocols.size_weighted import SizeWeighted
from devsim.protocols.top_k import TopK as TopKProtocol
from devsim.protocols.union import Union
from devsim.protocols.wafl import Wafl
from devsim.scenario.groups import Group, Relays
from devsim.scenario.report import ReportSettings
from devsim.scenario.tune import Range, Tuning

__all__ = [
    "A2cid2", "Accept", "Accuracy", "AdPsgd", "Adam", "AdamW", "AgeWeighted", "Alie", "Arrays",
    "AttackProbe", "Average", "Backdoor", "Balance", "Balanced", "BandwidthSource",
    "BarabasiAlbert", "BinaryCrossEntropy", "ByAttribute", "ByOwner", "Cached", "CachedDfl",
    "Central", "Churn", "Cifar10", "ClippedGossip", "Cnn", "Complete", "Cosine", "CrossEntropy",
    "Cut", "Daily", "DecDiff", "Digits", "Dirichlet", "Duration", "EdgeList", "Energy", "Epsilon",
    "Equal", "ErdosRenyi", "Evaluation", "Exponential", "FashionMnist", "FedAvg", "FedPer",
    "FedProx", "FreeRider", "FromFile", "Gain", "Geometric", "GeometricMedian", "GradientTracking",
    "Group", "GroupProtocol", "Hawkes", "Honest", "Huber", "HuggingFace", "Iid", "ImageFolder",
    "Impulse", "Independent", "Influence", "Intervention", "Ipr", "Isolated", "Krum", "LabelFlip",
    "LabelShards", "LastValue", "Lattice", "Layers", "Leaf", "Learning", "Linear", "LinearDecay",
    "Links", "Lognormal", "Mae", "Median", "Membership", "Mlp", "Mnist", "Mse", "NetworkX",
    "NextPosition", "Noise", "NoiseAttack", "Opportunistic", "Partitioned", "Perturbation",
    "Poisson", "PoissonClock", "Policy", "PowerLaw", "Pretrained", "Privacy", "Push", "PushSum",
    "Quantise", "Quantised", "RandomRegular", "RandomWalk", "RandomWaypoint", "Range", "Recorded",
    "Regular", "RegularClock", "Relays", "ReportSettings", "Rescaled", "Residual", "Ring", "Screen",
    "ScreenAware", "Selector", "Sgd", "Shared", "SharedPool", "SignFlip", "SizeWeighted",
    "SmallWorld", "StochasticBlock", "Synthetic", "Table", "TopK", "TopKProtocol", "TrimmedMean",
    "Tuning", "Union", "Variance", "VirtualTeacher", "Wafl", "Weekly", "Weights", "Zipf",
]  # fmt: skip
