"""Loads, places, describes and exports models."""
