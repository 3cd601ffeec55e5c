"""How it is computed: the store of models, a training step, and accelerators."""
