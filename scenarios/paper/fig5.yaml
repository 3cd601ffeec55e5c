# The paper's Fig. 5. The full size takes seconds.
description: One device's influence, averaged over runs, follows the Laplacian kernel (Eq. 14).
replicates: 70
duration: 10
contacts:
  kind: synthetic
  graph: {kind: erdos_renyi, nodes: 100, p: 0.06, seed: 331}  # Connected, with mean degree 6.46.
  timing: poisson
probes:
  influence: {source: 0, every: 0.1}
report:
  figures: [{kind: influence, devices: [0, 1, 2, 25]}]
quick:
  replicates: 10
