"""Frames, files and Dask collections as streams of typed chunks."""
