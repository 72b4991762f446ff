"""Invoices in Django's admin. `python -m billing DATABASE USER PASSWORD` prints a port and serves on it."""
