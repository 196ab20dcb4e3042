"""What may be reached, and by whom: secrets and the network."""
