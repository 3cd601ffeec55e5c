"""Modules such as users bring, for MNIST. They use nothing of devsim's."""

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
"""Those that devsim was timed on while its traced step was written, each with its `shrink`."""

HELD_OUT = {}
