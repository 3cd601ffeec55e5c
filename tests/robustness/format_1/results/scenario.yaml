description: ''
seed: 0
replicates: 1
duration: null
contacts:
  path: null
  name: sample_table
  format: table
  member: null
  columns: null
  time_unit: null
  date_order: null
  decimal: null
  skip_bad_rows: false
  ping: 20s
  radius: 100.0
  coordinates: null
  interpolate: null
  bin: null
  session: 20min
  start: null
  end: null
  attributes: null
  attribute_names: []
  devices: null
  without: []
  where: {}
  core: false
  kind: trace
  shuffle: []
learning:
  dataset:
    kind: digits
  partition:
    kind: dirichlet
    samples: null
    seed: null
    alpha: 0.5
  model:
    kind: mlp
    hidden:
    - 2
  init:
    kind: independent
    seed: null
  optimizer:
    kind: sgd
    weight_decay: 0.0
    reset_on_merge: false
    lr: 0.05
    momentum: 0.5
  loss:
    kind: cross_entropy
  batch_size: 32
  clock:
    kind: poisson
    mean_interval: 30s
    start: 0s
    steps: 1
    speed_spread: 0.0
  accept: null
  dtype: float64
  tf32: false
protocol:
  kind: average
  weight: 0.5
impulse: null
probes:
  ipr:
    kind: ipr
    every: 4min
    at: []
    points: null
    log_from: null
    per_device: null
    columns: null
    exact: false
  variance:
    kind: variance
    every: 4min
    at: []
    points: null
    log_from: null
    per_device: null
  accuracy:
    kind: accuracy
    every: 4min
    at: []
    points: null
    log_from: null
    per_device: null
    test_samples: null
interventions:
- at: 2min
  set: {}
  offline:
    ids:
    - '3'
    attribute: {}
    share: null
    highest_degree: null
  online: null
  cut: null
  reconnect: false
  impulse: null
  shuffle: []
- at: 8min
  set: {}
  offline: null
  online:
    ids: null
    attribute: {}
    share: null
    highest_degree: null
  cut: null
  reconnect: false
  impulse: null
  shuffle: []
compare: {}
report:
  rank: null
  baseline: null
  target_accuracy: null
  confidence: 0.95
  figures: []
links:
  bandwidth: null
  latency: 5s
  contact_duration: null
  loss: 0.1
churn:
  online: 5min
  offline: 1min
energy: null
policy:
  cooldown: 30s
  train_after_merge: false
