"""What the operator lets a caller's model do, applied before the grammar is built."""
