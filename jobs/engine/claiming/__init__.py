"""How a claim finds and picks its items."""
