"""Finding likely secrets in text, and masking them in whatever leaves the machine."""
