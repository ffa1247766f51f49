"""Slicer's nodes to and from values, and what the views show. RAS exists only here. No widget, and no torch."""
