"""`Flowmill`: reads the settings and wires everything once. Doors call this, and hold no logic."""
