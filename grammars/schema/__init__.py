"""From a JSON Schema to its normal form: what its values look like, with no word on how they are spelled."""
