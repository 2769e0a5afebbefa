"""ROAM: a tracking model that a learned optimizer keeps up to date. The only tracker that runs on torch."""
