"""`flowmill test`: runs in a throw-away home and in simulated time, with stand-ins for all that is outside."""
