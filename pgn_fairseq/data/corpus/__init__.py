"""Prepared folders and their splits."""
