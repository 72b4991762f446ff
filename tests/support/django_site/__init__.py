"""A Django project with nothing but the admin."""
