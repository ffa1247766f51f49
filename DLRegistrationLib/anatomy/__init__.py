"""What a scan shows, found by threshold and shape."""
