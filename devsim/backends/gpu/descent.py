"""The optimisers of `optimizers.descend`, on stacks of rows."""

from collections.abc import Iterable

from torch import Tensor

from devsim.learning.layout import Slot
from devsim.learning.optimizers import Rule


def descend(
    rule: Rule,
    weights: Tensor,
    moments: Tensor,
    steps: Tensor,
    gradients: Iterable[tuple[Slot, Tensor]],
) -> None:
    """Take each row's step number `steps`, from 1, in the tensors that have a gradient."""
    if rule.moments == 2:
        sizes = (rule.lr / (1 - rule.first_decay ** steps.double())).to(weights.dtype)
        unbias = (1 - rule.second_decay ** steps.double()).rsqrt().to(weights.dtype)
    for slot, gradient in gradients:
        values, slope = slot.views(weights), gradient.to_dense()
        own = [slot.views(moment) for moment in moments.unbind(1)]
        if rule.weight_decay:
            slope = slope.add(values, alpha=rule.weight_decay)
        if rule.moments == 0:
            values.sub_(slope, alpha=rule.lr)
        elif rule.moments == 1:
            values.sub_(own[0].mul_(rule.first_decay).add_(slope), alpha=rule.lr)
        else:
            by_row = (-1, *[1] * len(slot.shape))
            mean = own[0].lerp_(slope, 1 - rule.first_decay)
            square = own[1].mul_(rule.second_decay)
            square.addcmul_(slope, slope, value=1 - rule.second_decay)
            scale = square.sqrt().mul_(unbias.view(by_row)).add_(rule.epsilon)
            values.addcdiv_(mean * sizes.view(by_row), scale, value=-1)
