"""Glue for training libraries. Each module imports its library, and is loaded only when asked."""
