# The check that the paper leaves out: real training on a trace and on its null models.
# The full size is a few minutes of one core, and `--quick` under one.
description: Does faster mixing mean faster learning? An MLP on the high school and its shuffles.
replicates: 3
duration: 4d
contacts: {kind: trace, name: highschool_2012, core: true}
learning:
  dataset: mnist
  partition: {kind: dirichlet, alpha: 0.5}
  model: {kind: mlp, hidden: [100]}
  init: independent
  optimizer: {kind: sgd, lr: 0.05}
  batch_size: 32
  clock: {kind: poisson, mean_interval: 30min}
probes:
  ipr: {log_from: 30min, points: 60, every: 2h}
  accuracy: {test_samples: 500}
compare:
  contacts.shuffle:
    original: []
    weight: weight
    topology: topology
    timeline: timeline
    link: link
    link+timeline: [link, timeline]
  learning.init: [shared, independent]
report:
  baseline: original
  target_accuracy: 0.6
  figures: [{kind: prediction, ipr_excess: 0.02, accuracy: 0.6}]
quick:
  replicates: 1
  compare.contacts.shuffle: {original: [], link+timeline: [link, timeline]}
