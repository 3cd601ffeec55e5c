"""The data and models for which DP-SGD's account would not hold."""

from torch.nn.modules.batchnorm import _BatchNorm

from devsim.core.errors import InputError
from devsim.learning.isolation import seeded
from devsim.learning.minibatches import sampling_rate
from devsim.learning.task import Task


def check_private(task: Task, is_pooled: bool) -> None:
    if problem := _of_data(task) or _of_model(task):
        raise InputError(f"learning.privacy would not account for this. {problem}")
    assert task.privacy
    if task.privacy.most_steps(1.0) < 0:
        raise InputError(
            f"The counts alone cost an epsilon of {task.privacy.spent(1.0, 0):.3g}, which is past "
            "the target. Raise learning.privacy.count_noise or learning.privacy.epsilon."
        )
    holdings = task.holdings.pooled() if is_pooled else task.holdings
    rate = sampling_rate(task.sampler._replace(holdings=holdings), int(holdings.size.argmax()))
    if not task.privacy.most_steps(rate):
        raise InputError(
            f"The first step already costs an epsilon of {task.privacy.spent(rate, 1):.3g}, so "
            "none would be taken. The target does not set the noise: raise learning.privacy.noise, "
            "or lower learning.batch_size."
        )


def _of_data(task: Task) -> str | None:
    data, holdings = task.objective.data, task.holdings
    if holdings.size.sum() > len(holdings.pool):
        return (
            "Devices hold the same samples, so their epsilons would add up. Use another partition."
        )
    if data.is_ordered:
        return f"{data.source} has a `window`, which puts each row into several samples."
    if task.objective.target_shape and task.settings.loss.class_prior:
        return "Classes are counted by token, and one sample has many. Use the loss cross_entropy."
    if data.scales_targets:
        return (
            f"{data.source} is scaled by the mean and deviation of the training samples. Scale it "
            "by public constants first, and read it with learning.dataset.scale set to false."
        )
    if task.privacy and task.privacy.count_noise and len(holdings.arrivals):
        return f"{data.source} has times, and counts are released only once. Leave out count_noise."
    return None


def _of_model(task: Task) -> str | None:
    module = task.set_mode(task.new_module(0), True)
    for name, layer in module.named_modules():
        if isinstance(layer, _BatchNorm) and layer.training:
            return f"The layer '{name}' is a BatchNorm, which mixes samples. Use GroupNorm."
    before = {name: buffer.clone() for name, buffer in module.named_buffers()}
    with seeded(0):
        task.architecture.try_out(module)
    for name, buffer in module.named_buffers():
        if name not in before or not buffer.equal(before[name]):
            return f"The model's buffer '{name}' changes with the samples, and gets no noise."
    return None
