"""What a clinician reads from a registration."""
