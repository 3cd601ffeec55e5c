"""YAML in, a validated Scenario out."""
