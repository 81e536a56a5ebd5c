"""The frozen, labelled objects that users hold."""
