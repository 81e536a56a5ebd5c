"""All the prose: summaries, notes, findings, methods, tables, figures and reports."""
