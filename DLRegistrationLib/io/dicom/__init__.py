"""DICOM as clinics export it, and as their planning systems import it. pydicom is slow to import."""
