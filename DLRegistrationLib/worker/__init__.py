"""The child process that registers for Slicer, and its client.

Scans travel through its standard streams and never touch the disk, so no crash can leave one behind.
"""

GREETING = b"DLRegistration worker "
