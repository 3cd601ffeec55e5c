"""The accelerator for linear models and MLPs: backpropagation in Numba, in place on each row."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from devsim.backends.dense_errors import DenseLoss, clip_each, dense_loss, output_error
from devsim.backends.descent import Rule, descend
from devsim.backends.executor import Executor, Predictor, Rows, is_finite
from devsim.backends.sparse import Lists, add_product, by_input, nonzeros
from devsim.core.arrays import Array, Floats, Indices, Integers, kernel
from devsim.learning.data import Samples
from devsim.learning.holdings import class_counts, logit_offsets
from devsim.learning.minibatches import Sampler, Steps, minibatch
from devsim.learning.task import Task

GRADIENT_TILE = 32
"""The inputs whose gradient is made and used at once, so that it never leaves the cache."""

EVALUATION_BATCH = 500


class _Table(NamedTuple):
    """Flattened inputs. `lists` is empty unless the first layer is to use it."""

    raw: Array
    scale: Floats
    shift: Floats
    lists: Lists


class DenseModel(NamedTuple):
    """The layers, the training samples and the loss, as the kernels take them."""

    widths: Integers
    starts: Integers
    table: _Table
    loss: DenseLoss


def has_kernels(task: Task) -> bool:
    """Whether the kernels can find this model's gradient under this loss."""
    return bool(task.layout.widths) and task.settings.loss.is_built_in()


def takes_whole_steps(task: Task) -> bool:
    """Whether they can apply it too, as they go."""
    is_plain = not task.rules.any(lambda one: one.clip or not Rule.of(one))
    return has_kernels(task) and is_plain and not task.privacy


class DenseExecutor(Executor):
    """`train` and `outputs` need packed rows. Under privacy, rows are in PyTorch's order."""

    def __init__(self, task: Task, rows: Rows) -> None:
        self._task, self._rows, self.rules = task, rows, task.rules.map(Rule.of)
        self._widths = np.array(task.layout.widths)
        self._starts = np.array([slot.columns.start for slot in task.layout.parameters[::2]])
        self._packing = (
            slice(None) if task.layout.is_packed else task.packed.columns_in(task.layout)
        )

    @cached_property
    def model(self) -> DenseModel:
        table = self._table(self._task.data.train)
        return DenseModel(self._widths, self._starts, table, dense_loss(self._task))

    def _table(self, samples: Samples) -> _Table:
        scale, shift = (
            np.broadcast_to(values, samples.raw.shape[1:]).astype(self._task.layout.dtype).flatten()
            for values in (samples.scale, samples.shift)
        )
        raw = samples.raw.reshape(len(samples), -1)
        return _Table(raw, scale, shift, nonzeros(samples, self._widths[1]))

    def train(self, steps: Steps, sampler: Sampler, rates: Floats) -> Array:
        finite = np.empty(len(steps), np.bool_)
        for rule, own in self.rules.among(steps.device):
            assert rule
            given = steps.device[own], steps.number[own], steps.time[own], rates[own]
            finite[own] = _train(self._rows, self.model, rule, sampler, *given)
        return finite

    def gradient(self, row: Floats, batch: Integers, offsets: Floats, out: Floats) -> None:
        """Under privacy this is the sum of the clipped gradients of the samples."""
        (widths, starts, table, loss), privacy = self.model, self._task.privacy
        if self._task.layout.is_packed or not len(batch):
            out[:] = 0
        given = row, widths, starts, table.raw, table.scale, table.shift
        if self._task.layout.is_packed:
            _add_gradient(*given, *table.lists, batch, offsets, out, *loss)  # type: ignore[arg-type]
        elif len(batch):
            clip = privacy.clip if privacy else 0.0
            _gradient(*given, batch, offsets, clip, out, *loss)

    def outputs(self, row: Floats, batch: Integers) -> Floats:
        """On some training samples."""
        widths, starts, (raw, scale, shift, lists), _ = self.model
        return _outputs(row, widths, starts, raw, scale, shift, *lists, batch)

    def predictor(self, samples: Samples) -> Predictor:
        table, shape = self._table(samples), (self._widths, self._starts)
        batches = np.array_split(np.arange(len(samples)), -(-len(samples) // EVALUATION_BATCH))

        def predict(device: int) -> list[Floats]:
            row = self._rows.weights[device][self._packing]
            return [np.concatenate([_forward(row, *shape, table, batch)[-1] for batch in batches])]

        return predict


@kernel
def _gradient(
    row: Floats,
    widths: Integers,
    starts: Integers,
    raw: Array,
    scale: Floats,
    shift: Floats,
    batch: Integers,
    offsets: Floats,
    clip: float,
    out: Floats,
    kind: int,
    parameter: float,
    prior: float,
    classes: Integers,
    values: Floats,
) -> None:
    """Its arguments are plain, since Numba is slow to check a named tuple at each call."""
    signals = [_inputs(raw, scale, shift, batch)]
    for layer in range(len(starts)):
        at, size = starts[layer], widths[layer] * widths[layer + 1]
        product = np.dot(signals[-1], row[at : at + size].reshape(widths[layer + 1], -1).T)
        signals.append(_activated(product, row[at + size :], layer < len(starts) - 1))
    error = output_error(
        signals[-1], DenseLoss(kind, parameter, prior, classes, values), batch, offsets
    )
    errors = [error]
    for layer in range(len(starts) - 1, 0, -1):
        matrix = row[starts[layer] :][: widths[layer] * widths[layer + 1]]
        error = np.dot(errors[0], matrix.reshape(widths[layer + 1], -1))
        errors.insert(0, _through_relu(error, signals[layer]))
    if clip:
        clip_each(errors, signals, clip)
    for layer, error in enumerate(errors):
        at, size, outputs = starts[layer], widths[layer] * widths[layer + 1], widths[layer + 1]
        np.dot(error.T, signals[layer], out[at : at + size].reshape(outputs, -1))
        out[at + size : at + size + outputs] = _column_sums(error)


@kernel
def _add_gradient(
    row: Floats,
    widths: Integers,
    starts: Integers,
    raw: Array,
    scale: Floats,
    shift: Floats,
    start: Integers,
    stop: Integers,
    place: Array,
    value: Array,
    batch: Integers,
    offsets: Floats,
    out: Floats,
    kind: int,
    parameter: float,
    prior: float,
    classes: Integers,
    values: Floats,
) -> None:
    table = _Table(raw, scale, shift, Lists(start, stop, place, value))
    model = DenseModel(widths, starts, table, DenseLoss(kind, parameter, prior, classes, values))
    add_gradient(model, row, (batch, offsets), out)


@kernel
def add_gradient(
    model: DenseModel, row: Floats, drawn: tuple[Integers, Floats], out: Floats
) -> None:
    """On a packed row. A step of SGD at the rate -1 adds the gradient."""
    adding, moments = Rule(0, -1.0, 0.0, 0.0, 0.0, 0.0, 0.0, False), np.empty((0, 0), row.dtype)
    backpropagate(model, row, drawn, adding, out, moments, np.int64(0))  # type: ignore[arg-type]


@kernel
def _outputs(
    row: Floats,
    widths: Integers,
    starts: Integers,
    raw: Array,
    scale: Floats,
    shift: Floats,
    start: Integers,
    stop: Integers,
    place: Array,
    value: Array,
    batch: Integers,
) -> Floats:
    table = _Table(raw, scale, shift, Lists(start, stop, place, value))
    return _forward(row, widths, starts, table, batch)[-1]


@kernel
def _inputs(raw: Array, scale: Floats, shift: Floats, batch: Integers) -> Floats:
    inputs = np.empty((len(batch), len(scale)), scale.dtype)
    for k in range(len(inputs)):
        sample, signal = raw[batch[k]], inputs[k]
        for place in range(len(sample)):
            signal[place] = scale.dtype.type(sample[place]) * scale[place] + shift[place]
    return inputs


@kernel
def _activated(product: Floats, bias: Floats, is_hidden: bool) -> Floats:
    """Add the bias in place and, in a hidden layer, apply ReLU."""
    floor = product.dtype.type(0 if is_hidden else -np.inf)
    for k in range(product.shape[0]):
        for unit in range(product.shape[1]):
            value = product[k, unit] + bias[unit]
            product[k, unit] = floor if value < floor else value
    return product


@kernel
def _train(
    rows: Rows,
    model: DenseModel,
    rule: Rule,
    sampler: Sampler,
    devices: Indices,
    numbers: Integers,
    times: Integers,
    rates: Floats,
) -> Array:
    finite = np.empty(len(devices), np.bool_)
    for k in range(len(devices)):
        device = np.int64(devices[k])
        rule = Rule(rule.moments, rates[k], *rule[2:])
        row, moments = rows.weights[device], rows.moments[device]
        rows.optimizer_steps[device] += 1
        drawn = draw(model, sampler, device, numbers[k], times[k])  # type: ignore[arg-type]
        backpropagate(model, row, drawn, rule, row, moments, rows.optimizer_steps[device])
        finite[k] = is_finite(row)
    return finite


@kernel
def draw(
    model: DenseModel, sampler: Sampler, device: int, number: int, time: int
) -> tuple[Integers, Floats]:
    """Return a step's minibatch, and what it adds to the logits."""
    batch, loss = minibatch(sampler, device, number, time), model.loss
    if not loss.prior:
        return batch, np.empty(0)
    labels, classes = np.expand_dims(loss.classes.ravel(), 1), model.widths[-1]
    counts = class_counts(sampler.holdings, labels, device, time, classes)
    return batch, logit_offsets(counts, loss.prior)


@kernel
def backpropagate(
    model: DenseModel,
    row: Floats,
    drawn: tuple[Integers, Floats],
    rule: Rule,
    target: Floats,
    moments: Floats,
    step: int,
) -> None:
    """Find the gradient at `row` a layer at a time, and descend by it on `target`."""
    (widths, starts, table, loss), (batch, offsets) = model, drawn
    signals = _forward(row, widths, starts, table, batch)
    error = output_error(signals[-1], loss, batch, offsets)
    for layer in range(len(starts) - 1, -1, -1):
        at, signal, outgoing = starts[layer], signals[layer], error
        matrix = _matrix(row, widths, starts, layer)
        total = _column_sums(outgoing)
        descend(rule, target, moments, step, at + matrix.size, total)
        if layer:
            error = _through_relu(np.dot(outgoing, matrix.T), signal)
        if len(signal):
            descend(rule, target, moments, step, at, np.dot(signal.T, outgoing).ravel())
        else:
            first = _matrix(target, widths, starts, 0)
            _descend_sparse(rule, target, moments, step, first, table, batch, outgoing, total)


@kernel
def _matrix(row: Floats, widths: Integers, starts: Integers, layer: int) -> Floats:
    """Return a layer's weights, inputs x outputs. Its biases follow them in the row."""
    inputs, outputs = widths[layer], widths[layer + 1]
    return row[starts[layer] : starts[layer] + inputs * outputs].reshape(inputs, outputs)


@kernel
def _forward(
    row: Floats, widths: Integers, starts: Integers, table: _Table, batch: Integers
) -> list[Floats]:
    """Return what enters each layer, then the logits. Listed inputs are left empty."""
    listed = len(table.lists.start) > 0
    signals = [_inputs(table.raw, table.scale, table.shift, batch[:0] if listed else batch)]
    for layer in range(len(starts)):
        matrix = _matrix(row, widths, starts, layer)
        bias = row[starts[layer] + matrix.size :]
        if len(signals[-1]):
            out = np.dot(signals[-1], matrix)
        else:
            out = _sparse_product(table, batch, matrix)
        signals.append(_activated(out, bias, layer < len(starts) - 1))
    return signals


@kernel
def _sparse_product(table: _Table, batch: Integers, matrix: Floats) -> Floats:
    """Return (raw * scale + shift) @ matrix as scale * (raw @ matrix) + shift * column sums."""
    sums, scale, shift = _column_sums(matrix), table.scale[0], table.shift[0]
    out = np.zeros((len(batch), matrix.shape[1]), matrix.dtype)
    add_product(out, table.lists, batch, matrix)
    for k in range(out.shape[0]):
        for unit in range(out.shape[1]):
            out[k, unit] = scale * out[k, unit] + shift * sums[unit]
    return out


@kernel
def _descend_sparse(
    rule: Rule,
    row: Floats,
    moments: Floats,
    step: int,
    matrix: Floats,
    table: _Table,
    batch: Integers,
    error: Floats,
    total: Floats,
) -> None:
    """Update the first layer. The shift acts as one more sample, whose error is `total`."""
    inputs, outputs = matrix.shape
    direct = rule.moments == 0 and rule.weight_decay == 0
    factor = row.dtype.type(-rule.lr if direct else 1.0)
    scale, shift = factor * table.scale[0], factor * table.shift[0]
    errors = np.empty((len(batch) + 1, outputs), row.dtype)
    for k in range(len(batch)):
        for unit in range(outputs):
            errors[k, unit] = scale * error[k, unit]
    for unit in range(outputs):
        errors[len(batch), unit] = shift * total[unit]
    lists, places = by_input(table.lists, batch, inputs), np.arange(inputs)
    if direct:
        add_product(matrix, lists, places, errors)
        return
    for first in range(0, inputs, GRADIENT_TILE):
        tile = places[first : first + GRADIENT_TILE]
        gradient = np.zeros((len(tile), outputs), row.dtype)
        add_product(gradient, lists, tile, errors)
        descend(rule, row, moments, step, first * outputs, gradient.ravel())


@kernel
def _through_relu(error: Floats, signal: Floats) -> Floats:
    for k in range(error.shape[0]):
        for unit in range(error.shape[1]):
            error[k, unit] = error[k, unit] if signal[k, unit] > 0 else error.dtype.type(0)
    return error


@kernel
def _column_sums(matrix: Floats) -> Floats:
    return np.dot(np.ones(len(matrix), matrix.dtype), matrix)  # type: ignore[no-any-return]
