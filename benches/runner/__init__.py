"""Chooses the measurements, takes them in fresh processes, and reports them."""
