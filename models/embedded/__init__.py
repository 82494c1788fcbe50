"""The embedded engine: transformers' model code under our own decode loop."""
