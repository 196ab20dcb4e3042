"""One file for each protocol. Each lists the providers that speak it in `PROVIDERS`, and is cheap to import."""
