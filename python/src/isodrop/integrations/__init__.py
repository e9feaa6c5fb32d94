"""Glue for Transformers, Lightning and Accelerate. Import the one module that you need."""
