"""Registering the pairs of a manifest, in local processes or on a Dask cluster."""
