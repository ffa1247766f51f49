"""The Python functions. Bad input is refused before torch is loaded."""
