description: >-
  A tenth of the high school attacks. Does the usual benchmark misjudge how far poison spreads, and
  which defence holds? Downloads the trace (SocioPatterns) and MNIST.
seed: 16
replicates: 5

contacts: {kind: trace, name: highschool_2012, end: 60h, core: true}

learning:
  dataset: {kind: mnist, shrink: 2}
  partition: {kind: dirichlet, alpha: 0.1}
  model: {kind: mlp, hidden: [48]}
  loss: balanced
  optimizer: {kind: sgd, lr: 0.2}

groups:
  attackers: {devices: {share: 0.1}, attack: honest}

probes:
  accuracy: {test_samples: 500, at: [3h, 6h, 12h, 24h, 30h, 37h, 42h, 47h, 50h, 53h, 56h]}
  attack: {backdoor: backdoor, test_samples: 500, at: [1h, 3h, 6h, 12h, 24h, 30h, 37h, 48h]}

compare:
  defence:
    none: null
    clipping: clipped_gossip
    BALANCE: balance
    screen: screen
    trimmed mean: trimmed_mean
  setting:
    recorded: {}
    shuffled: {contacts.shuffle: [link, timeline]}
  groups.attackers.attack:
    no attack: honest
    noise: noise
    sign flip: sign_flip
    label flip: label_flip
    backdoor: {kind: backdoor, replace: true, start: 24h}
    screen-aware: screen_aware

report: {baseline: none, target_accuracy: 0.5}

quick: {replicates: 2, duration: 4h}
