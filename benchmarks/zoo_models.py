"""Modules such as users bring, for MNIST. They use nothing of devsim's."""

import torch
from torch import nn


class Residual(nn.Module):
    def __init__(self, *layers):
        super().__init__()
        self.inner = nn.Sequential(*layers)

    def forward(self, inputs):
        return (inputs + self.inner(inputs)).relu()


class Rows(nn.Module):
    """A picture as a sequence of its rows."""

    def forward(self, inputs):
        return inputs.flatten(1, 2)


class Recurrent(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, inputs):
        return self.layer(inputs)[0][:, -1]


def tanh_mlp():
    hidden = nn.Linear(49, 24), nn.Tanh(), nn.Linear(24, 24), nn.Tanh()
    return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(24, 10))


def batch_norm_dropout():
    hidden = nn.Linear(784, 100), nn.BatchNorm1d(100), nn.ReLU(), nn.Dropout(0.2)
    return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(100, 10))


def conv1d():
    first, second = nn.Conv1d(14, 16, 3, padding=1), nn.Conv1d(16, 16, 3, stride=2)
    return nn.Sequential(
        Rows(), first, nn.ReLU(), second, nn.ReLU(), nn.Flatten(), nn.Linear(96, 10)
    )


def residual_cnn():
    def convolution():
        return nn.Conv2d(8, 8, 3, padding=1, bias=False), nn.BatchNorm2d(8)

    block = Residual(*convolution(), nn.ReLU(), *convolution())
    stem = nn.Conv2d(1, 8, 3, stride=2, padding=1), nn.ReLU()
    return nn.Sequential(*stem, block, nn.Flatten(), nn.Linear(392, 10))


def gru():
    return nn.Sequential(Rows(), Recurrent(nn.GRU(14, 32, batch_first=True)), nn.Linear(32, 10))


TUNED = {tanh_mlp: 4, batch_norm_dropout: 1, conv1d: 2, residual_cnn: 2, gru: 2}
"""Those that devsim was timed on while its replayed step was written, each with its `shrink`."""


class Gated(nn.Module):
    def __init__(self, inputs, width):
        super().__init__()
        self.both, self.norm = nn.Linear(inputs, 2 * width), nn.LayerNorm(width)

    def forward(self, inputs):
        value, gate = self.both(inputs).chunk(2, -1)
        return self.norm(value * nn.functional.silu(gate))


class BagOfPixels(nn.Module):
    """Each pixel's place and brightness as a token."""

    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(49 * 8, 32)
        self.register_buffer("first", torch.arange(49) * 8)

    def forward(self, inputs):
        return self.table((2 * inputs.flatten(1) + 1).long().clamp(0, 7) + self.first).mean(1)


def gated_mlp():
    return nn.Sequential(nn.Flatten(), Gated(196, 64), Gated(64, 64), nn.Linear(64, 10))


def embedding():
    return nn.Sequential(BagOfPixels(), nn.Linear(32, 32), nn.ELU(), nn.Linear(32, 10))


def lstm():
    return nn.Sequential(Rows(), Recurrent(nn.LSTM(14, 48, batch_first=True)), nn.Linear(48, 10))


def transformer():
    block = nn.TransformerEncoderLayer(32, 4, 64, batch_first=True)
    return nn.Sequential(Rows(), nn.Linear(14, 32), block, nn.Flatten(), nn.Linear(448, 10))


def wide_gelu():
    hidden = nn.Linear(784, 768), nn.GELU(), nn.Linear(768, 512), nn.GELU()
    return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(512, 10))


HELD_OUT = {gated_mlp: 2, embedding: 4, lstm: 2, transformer: 2, wide_gelu: 1}
"""Those that were written afterwards."""
