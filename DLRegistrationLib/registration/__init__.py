"""From two volumes to a transform and a verdict: preprocessing, network, refinement."""
