"""How much one client with the costliest requests slows the others."""
