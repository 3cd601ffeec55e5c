"""One run, assembled from a Scenario."""
