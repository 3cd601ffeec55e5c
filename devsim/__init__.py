"""Simulate decentralised federated learning on real contact networks."""
