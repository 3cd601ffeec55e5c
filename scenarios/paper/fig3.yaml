# The paper's Fig. 3. The full size is about ten minutes of one core, and `--quick` under one.
# A second is the mean time between a link's contacts.
description: Space, burstiness and self-excitation each slow mixing down.
replicates: 30
duration: 20
contacts:
  kind: synthetic
  # The few devices outside the largest component would put a floor under the curves.
  graph:
    {kind: geometric, nodes: 32768, mean_degree: 10, dimension: 2, temperature: 0, largest_component: true}
  timing: poisson
probes:
  ipr: {log_from: 0.05, points: 40, at: [1, 3, 10], columns: 64, per_device: false}
compare:
  network:
    poisson: {}
    regular: {contacts.timing: regular}
    shuffled: {contacts.shuffle: degree}
    shuffled regular: {contacts.shuffle: degree, contacts.timing: regular}
    dimension 3: {contacts.graph.dimension: 3}
    dimension 4: {contacts.graph.dimension: 4}
    dimension 6: {contacts.graph.dimension: 6}
    dimension 9: {contacts.graph.dimension: 9, replicates: 90}
    temperature 0.25: {contacts.graph.temperature: 0.25}
    temperature 0.5: {contacts.graph.temperature: 0.5}
    temperature 0.75: {contacts.graph.temperature: 0.75}
    temperature 2: {contacts.graph.temperature: 2}
    gamma 2.1: {contacts.timing: {kind: power_law, gamma: 2.1}}
    gamma 2.2: {contacts.timing: {kind: power_law, gamma: 2.2}}
    gamma 2.5: {contacts.timing: {kind: power_law, gamma: 2.5}}
    gamma 3: {contacts.timing: {kind: power_law, gamma: 3}}
    alpha 0.2: {contacts.timing: {kind: hawkes, alpha: 0.2, theta: 1}}
    alpha 0.5: {contacts.timing: {kind: hawkes, alpha: 0.5, theta: 1}}
    alpha 0.8: {contacts.timing: {kind: hawkes, alpha: 0.8, theta: 1}}
    alpha 0.9: {contacts.timing: {kind: hawkes, alpha: 0.9, theta: 1}}
report:
  figures:
    - kind: ipr_panels
      panels:
        - title: dimension, at T = 0
          curves:
            {d = 2: poisson, d = 3: dimension 3, d = 4: dimension 4, d = 6: dimension 6, d = 9: dimension 9}
          baselines: &spaceless {"shuffled, regular": shuffled regular, shuffled: shuffled}
        - title: temperature, at d = 2
          curves:
            T = 0: poisson
            T = 0.25: temperature 0.25
            T = 0.5: temperature 0.5
            T = 0.75: temperature 0.75
            T = 2: temperature 2
          baselines: *spaceless
        - title: power-law gaps
          curves: {γ = 2.1: gamma 2.1, γ = 2.2: gamma 2.2, γ = 2.5: gamma 2.5, γ = 3: gamma 3}
          baselines: &steady {regular: regular, Poisson: poisson}
        - title: self-excitation
          curves: {α = 0.9: alpha 0.9, α = 0.8: alpha 0.8, α = 0.5: alpha 0.5, α = 0.2: alpha 0.2}
          baselines: *steady
quick:
  replicates: 5
  contacts.graph.nodes: 2048
  compare.network.dimension 9: {contacts.graph.dimension: 9}
