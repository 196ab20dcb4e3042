"""The web console. `door` is all that the server imports: the rest is loaded by the first visitor."""
