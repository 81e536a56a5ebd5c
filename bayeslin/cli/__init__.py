"""The command line. Nothing heavy loads until a command runs."""
