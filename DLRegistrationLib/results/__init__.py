"""The public results, and their folders."""
