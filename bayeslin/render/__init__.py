"""Neutral documents to text, Markdown, HTML, LaTeX and Word; plots from arrays."""
