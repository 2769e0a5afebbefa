"""Normalised advantage functions (Gu and others, 2016), with the training of Dong and others (2018)."""
