"""Training the refiner, the network with which `dcf++` fits and verifies a box."""
