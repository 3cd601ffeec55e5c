"""Each protocol written out on dictionaries of tensors, for the plain simulator."""

import math

import torch


def weighted_mean(models, weights):
    total = sum(weights)
    return {
        name: sum(
            model[name] * (weight / total) for model, weight in zip(models, weights, strict=True)
        )
        for name in models[0]
    }


def flatten(model):
    """An MLP's row holds each matrix transposed."""
    return torch.cat([tensor.t().flatten() for tensor in model.values()])


def unflatten(row, like):
    parts = row.split([tensor.numel() for tensor in like.values()])
    return {
        name: part.view(t.t().shape).t()
        for (name, t), part in zip(like.items(), parts, strict=True)
    }


def exchange_bytes(protocol, device):
    tensors = list(device.tensors().values())
    count, each = sum(t.numel() for t in tensors), tensors[0].element_size()
    match protocol.kind:
        case "push" | "push_sum":
            return count * each
        case "partitioned":
            return 2 * count * each // protocol.parts
        case "top_k":
            return 2 * int(count * protocol.share) * (each + 4)
        case "quantised":
            return 2 * (math.ceil(count * protocol.bits / 8) + 2 * len(tensors) * each)
        case "cached":
            return 2 * (protocol.capacity + 1) * count * each
    return 2 * count * each


def merge(plain, one, other):
    protocol = plain.scenario.protocol
    results = RULES[protocol.kind](plain, protocol, one, other, one.tensors(), other.tensors())
    for device, tensors in zip((one, other), results, strict=True):
        device.load(tensors)


def average(plain, protocol, one, other, a, b):
    weights = [1 - protocol.weight, protocol.weight]
    return weighted_mean([a, b], weights), weighted_mean([b, a], weights)


def decdiff(plain, protocol, one, other, a, b):
    def update(own, peer):
        mean = weighted_mean([own, peer], [1, 1]) if protocol.include_self else peer
        way = {name: mean[name] - own[name] for name in own}
        whole = torch.cat([d.flatten() for d in way.values()]).norm()
        return {
            name: own[name] + d / ((whole if protocol.norm == "model" else d.norm()) + protocol.s)
            for name, d in way.items()
        }

    return update(a, b), update(b, a)


def age_weighted(plain, protocol, one, other, a, b):
    ages = [one.age, other.age]
    one.age = other.age = max(ages)
    if protocol.limit is not None and abs(ages[0] - ages[1]) > protocol.limit:
        return [a if ages[0] > ages[1] else b] * 2
    return [weighted_mean([a, b], ages if any(ages) else [1, 1])] * 2


def size_weighted(plain, protocol, one, other, a, b):
    sizes = [one.size, other.size]
    return [weighted_mean([a, b], sizes if any(sizes) else [1, 1])] * 2


def push(plain, protocol, one, other, a, b):
    towards = average(plain, protocol, one, other, a, b)
    return (towards[0], b) if plain.choose("sender", one, other, 2) else (a, towards[1])


def push_sum(plain, protocol, one, other, a, b):
    sums = {
        one: {k: t * one.mass for k, t in a.items()},
        other: {k: t * other.mass for k, t in b.items()},
    }
    sender, receiver = (other, one) if plain.choose("sender", one, other, 2) else (one, other)
    sender.mass /= 2
    receiver.mass += sender.mass
    for name in a:
        sums[sender][name] /= 2
        sums[receiver][name] += sums[sender][name]
    return [{k: t / device.mass for k, t in sums[device].items()} for device in (one, other)]


def partitioned(plain, protocol, one, other, a, b):
    x, y, part = flatten(a), flatten(b), plain.choose("part", one, other, protocol.parts)
    shared = slice(len(x) * part // protocol.parts, len(x) * (part + 1) // protocol.parts)
    x[shared] = y[shared] = (x[shared] + y[shared]) / 2
    return unflatten(x, a), unflatten(y, b)


def top_k(plain, protocol, one, other, a, b):
    def send(device, row):
        change = (row - device.sent).abs()
        sending = change > change.topk(int(len(row) * protocol.share) + 1).values[-1]
        device.sent = torch.where(sending, row, device.sent)
        return sending

    x, y = flatten(a), flatten(b)
    from_one, from_other, mean = send(one, x), send(other, y), (x + y) / 2
    return unflatten(mean.where(from_other, x), a), unflatten(mean.where(from_one, y), b)


def quantised(plain, protocol, one, other, a, b):
    def rounded(tensor):
        low, high = tensor.aminmax()
        step = (high - low) / (2**protocol.bits - 1)
        return low + step * ((tensor - low) / step).round() if step else tensor

    moves = {name: (rounded(b[name]) - rounded(a[name])) / 2 for name in a}
    return {k: a[k] + moves[k] for k in a}, {k: b[k] - moves[k] for k in b}


def cached(plain, protocol, one, other, a, b):
    offers = [(one.index, (plain.now, a)), (other.index, (plain.now, b))]
    offers += [*one.cache.items(), *other.cache.items()]
    offers.sort(key=lambda offer: (-offer[1][0], offer[0]))
    for device in (one, other):
        device.cache = {}
        for origin, entry in offers:
            if origin != device.index and len(device.cache) < protocol.capacity:
                device.cache.setdefault(origin, entry)
    return a, b


def after_tick(plain, device):
    if device.cache:
        oldest = plain.now - plain.scenario.protocol.max_age
        fresh = {k: model for k, (stamp, model) in device.cache.items() if stamp >= oldest}
        sizes = [plain.devices[k].size for k in (device.index, *fresh)]
        device.load(weighted_mean([device.tensors(), *fresh.values()], sizes))


def server_round(plain):
    online = [device for device in plain.devices if device.online]
    if any(device.size for device in online):
        mean = weighted_mean([d.tensors() for d in online], [d.size for d in online])
        for device in online:
            device.load(mean)
            plain.counts["bytes"] += exchange_bytes(plain.scenario.protocol, device)
    for device in online:
        plain.merged(device)


def clipped(plain, protocol, one, other, a, b):
    """The users' protocol of the tests and benchmarks."""

    def update(own, peer):
        limit = protocol.limit
        return {k: own[k] + ((peer[k] - own[k]) / 2).clamp(-limit, limit) for k in own}

    return update(a, b), update(b, a)


RULES = {
    rule.__name__: rule
    for rule in (
        average,
        decdiff,
        age_weighted,
        size_weighted,
        push,
        push_sum,
        partitioned,
        top_k,
        quantised,
        cached,
        clipped,
    )
}
