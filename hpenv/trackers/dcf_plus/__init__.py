"""`dcf++`: `dcf` with a refiner that fits and verifies its box, each run as often as a policy thinks worth the time."""
