"""Training the embedded network."""
