"""Reading and writing volumes and transforms, through SimpleITK."""
