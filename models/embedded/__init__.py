"""The embedded engine: transformers' model code under our own decode loop. docs/engine.md has a map.

At each step, `scheduler` asks every `sequence` for its tokens and its `guesses`, runs a `network` once over them all,
and has the `sampler` draw at each place, to see how far the guesses held.
"""
