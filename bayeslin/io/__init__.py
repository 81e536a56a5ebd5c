"""From frames, files and Dask to chunks of numbers and labels."""
