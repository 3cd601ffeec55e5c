"""Variants and replicates."""
