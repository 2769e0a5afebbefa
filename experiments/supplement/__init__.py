"""The experiments of ROAM's supplement."""
