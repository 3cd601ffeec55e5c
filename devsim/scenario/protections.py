"""The scenarios in which attacks, defences or privacy could not work, or would mislead."""

from typing import Any

from devsim.core.errors import InputError
from devsim.core.settings import mistake

_PAY = "Set learning.privacy.count_noise, such as to 5, to pay for noisy counts."


def check_adversaries(scenario: Any) -> None:
    protocol = scenario.protocol
    attacked = [("groups", name, "attack") for name, one in scenario.groups.items() if one.attack]
    for where in [*attacked, *[("defence",)] * bool(scenario.defence)]:
        if not scenario.learning:
            raise mistake(where, "Attacks and defences act on models. Add `learning`.")
        is_idle = where[0] == "groups" and scenario.groups[where[1]].attack.kind == "honest"
        if protocol.acts_on_many and not is_idle:
            raise mistake(
                where,
                f"Attacks and defences act on messages, and '{protocol.kind}' has none.",
            )
    for defence in scenario.defence:
        if problem := defence.problem_with(scenario):
            raise mistake(("defence",), f"The defence '{defence.kind}' {problem}")


def check_privacy(scenario: Any) -> None:
    """Refuse whatever reads samples outside the account. Hooks are refused as they try to."""
    if not ((learning := scenario.learning) and (privacy := learning.privacy)):
        return
    protocol, has_counts = scenario.protocol, bool(privacy.count_noise)
    readers = {
        ("learning", "accept"): learning.accept and "It judges steps on samples. Leave it out.",
        ("learning", "init"): learning.init.kind == "pretrained"
        and "The init 'pretrained' trains on the devices' samples. Use 'weights' for public ones.",
        ("learning", "loss"): learning.loss.class_prior
        and not has_counts
        and f"The loss '{learning.loss.kind}' uses each device's counts of classes. {_PAY}",
        ("protocol",): (
            protocol.defines("loss")
            and f"The hook `loss` of '{protocol.kind}' sees samples. Use the hook `gradient`."
        )
        or (
            protocol.reads_counts
            and not has_counts
            and f"The protocol '{protocol.kind}' uses numbers of samples. {_PAY}"
        ),
        ("tune",): scenario.tune
        and "Tuning reads the devices' validation samples. Tune on public data, or without "
        "privacy, and give the values here. In one case of `compare`, write `tune: null`.",
    }
    for where, problem in readers.items():
        if problem:
            raise mistake(where, f"learning.privacy would not account for this. {problem}")


def check_privacy_lasts(before: Any, after: Any) -> None:
    """Each device's account has one sampling rate."""
    if not (before.learning and before.learning.privacy):
        return
    is_pooled = [one.protocol.kind == "central" for one in (before, after)]
    if after.learning.batch_size != before.learning.batch_size or len(set(is_pooled)) > 1:
        raise InputError(
            "Under learning.privacy the chance that a sample is drawn cannot change, so neither "
            "can learning.batch_size, nor the protocol to or from 'central'."
        )
