"""The formula language: parsed and interpreted here, never run as Python."""
