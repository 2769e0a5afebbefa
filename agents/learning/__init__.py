"""What the agents share: their protocol, trunk, exploration and checkpoints."""
