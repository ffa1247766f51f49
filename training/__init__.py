"""Making the shipped models. See docs/training.md."""
