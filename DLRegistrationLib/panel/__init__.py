"""What runs in Slicer's own process, on its event loop: the panel and the console's logic. It never imports torch."""
