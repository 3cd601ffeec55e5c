description: >-
  Each pupil holds 100 pictures. How much do their models give away on real and on shuffled
  contacts, and what does DP-SGD cost? Needs the extra `privacy`. Downloads the trace
  (SocioPatterns) and Fashion-MNIST.
seed: 16
replicates: 5

contacts: {kind: trace, name: highschool_2012, end: 60h, core: true}

learning:
  dataset: {kind: fashion_mnist, shrink: 2}
  partition: {kind: iid, samples: 17400}
  model: {kind: mlp, hidden: [48]}
  optimizer: {kind: sgd, lr: 0.4}  # Rates were chosen on MNIST, since tuning is not private.

probes:
  accuracy: {test_samples: 1000, every: 5h}
  membership: {every: 5h}

compare:
  training:
    open: {}
    epsilon 16: {learning.privacy: {noise: 1.65, epsilon: 16}}
    epsilon 8: {learning.privacy: {noise: 2.7, epsilon: 8}}
    epsilon 2: {learning.privacy: {noise: 8.2, epsilon: 2}, learning.optimizer.lr: 0.1}
  setting:
    recorded: {}
    shuffled: {contacts.shuffle: [link, timeline]}

report: {baseline: open, target_accuracy: 0.6}

quick: {replicates: 2, duration: 12h}
