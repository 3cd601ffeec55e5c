# The paper's Fig. 2. The full size judges 14,000 models on the whole test set, which is about
# nine hours of one core. `--quick` takes a few minutes. Fig. 6 shows the same runs: give it
# `--reuse` with this scenario's result folder.
description: An impulse spreads as diffusion predicts, while a CNN goes on learning MNIST.
replicates: 70
duration: 10
contacts:
  kind: synthetic
  graph: {kind: erdos_renyi, nodes: 100, p: 0.06, seed: 331}  # Connected, with mean degree 6.46.
  timing: poisson
learning:
  dataset: mnist
  partition: {kind: shared, samples: 10000, seed: 1}
  model: cnn
  init: {kind: pretrained, extra_samples: 2000, seed: 1}
  optimizer: {kind: adam, lr: 1e-3, weight_decay: 1e-3}
  batch_size: 32
  clock: {kind: poisson, mean_interval: 10}
  accept: {split: test, seed: 1}
impulse: {at: 0, device: 0}
probes:
  residual: {every: 0.1, coordinates: 16}
report:
  figures: [residuals]
quick:
  replicates: 3
  learning.accept.samples: 500
