"""Recipes and data preparation that reproduce the shipped model and the paper's tables."""
