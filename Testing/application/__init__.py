"""As much of Slicer as runs without the application: its real scene and rendering, real Qt, and a few stand-ins."""
