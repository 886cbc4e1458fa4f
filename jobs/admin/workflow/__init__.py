"""A workflow as a picture: its jobs gathered into a few nodes, and where each is drawn."""
