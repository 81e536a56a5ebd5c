"""Saved models: their schema, the file that holds it, and migrations from earlier formats."""
