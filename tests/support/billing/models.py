from django.contrib import admin
from django.db import models


class Invoice(models.Model):
    # Not unique, so that a second send would show as a second row.
    number = models.CharField(max_length=20)
    customer = models.CharField(max_length=100)
    amount = models.DecimalField(max_digits=10, decimal_places=2)

    def __str__(self):
        return self.number


admin.site.register(Invoice)
