description: >-
  Thirty devices, each with only a few kinds of handwritten digit, meet in bursts.
  Do they learn more by merging their models than alone?
seed: 1
replicates: 3
duration: 3d

contacts:
  kind: synthetic
  graph: {kind: geometric, nodes: 30, mean_degree: 8, dimension: 2}
  timing: {kind: power_law, gamma: 2.5, mean_interval: 2h}

learning:
  dataset: {kind: digits}
  partition: {kind: dirichlet, alpha: 0.2}
  model: {kind: mlp, hidden: [32]}
  optimizer: {kind: sgd, lr: 0.1}
  clock: {kind: poisson, mean_interval: 10min}

probes:
  accuracy: {}
  ipr: {every: 1h}
  variance: {every: 1h}

compare:
  protocol: [average, decdiff, isolated]

report: {target_accuracy: 0.85}
