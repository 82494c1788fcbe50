"""Faults that a real server must survive. Each drill raises `Missed` if it does not, and else says what it saw."""
