"""Error, time and memory of the product beside other tools. See docs/accuracy-and-speed.md."""
