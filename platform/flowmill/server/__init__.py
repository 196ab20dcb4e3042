"""The HTTP door: our own API, and adapters that speak other people's protocols."""
