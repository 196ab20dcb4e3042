"""Providers' batch APIs, one file each, through their own SDKs. `Provider.batches` names the file."""
