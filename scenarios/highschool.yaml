description: >-
  178 pupils of a French high school learn MNIST over their face-to-face contacts,
  by averaging and by DecDiff. Downloads the trace (SocioPatterns) and MNIST.
seed: 1
replicates: 3

contacts: {kind: trace, name: highschool_2012, core: true}

learning:
  dataset: {kind: mnist}
  partition: {kind: dirichlet, alpha: 0.5}
  model: {kind: mlp, hidden: [100]}
  optimizer: {kind: sgd, lr: 0.05}
  batch_size: 32
  clock: {kind: poisson, mean_interval: 30min}

probes:
  accuracy: {test_samples: 1000}
  ipr: {every: 1h}
  variance: {every: 2h}

compare:
  protocol: [average, decdiff]
