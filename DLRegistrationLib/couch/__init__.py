"""From a rigid match to the move that the couch must make. It needs only numpy, so it can follow a nudge in Slicer."""
