import os
import sys

import django
from django.conf import settings
from django.contrib.auth import get_user_model
from django.contrib.staticfiles.handlers import StaticFilesHandler
from django.core.management import call_command
from django.core.servers.basehttp import run
from django.core.wsgi import get_wsgi_application

os.environ["SITE_DATABASE"], user, password = sys.argv[1:]
os.environ["DJANGO_SETTINGS_MODULE"] = "django_site.settings"
settings.INSTALLED_APPS.append("billing")
settings.DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
settings.LOGGING_CONFIG = None
django.setup()
call_command("migrate", run_syncdb=True, verbosity=0)
get_user_model().objects.create_superuser(user, password=password)
site = StaticFilesHandler(get_wsgi_application())
run("127.0.0.1", 0, site, threading=True, on_bind=lambda port: print(port, flush=True))
