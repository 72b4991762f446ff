"""Becomes the app's own test suite once it is given a name that pytest collects."""

import app


def test_the_file_is_in_the_workspace():
    assert app.FILE.parent.is_dir()
