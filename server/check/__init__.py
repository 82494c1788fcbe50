"""`strictcall check`: whether schemas can be enforced, without a model."""
