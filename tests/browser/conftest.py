import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from reporting import create_report

from .reader import Reader, launch


@pytest.fixture(scope="package")
def browser():
    if not shutil.which("chromium"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield launch(playwright)


@pytest.fixture
def read(browser, tmp_path):
    """Opens a folder's report with the network blocked. Any console error or request fails the test."""
    readers = []

    def open_report(source, **options):
        is_page = str(source).endswith(".html")
        path = source if is_page else create_report(source, tmp_path / f"report-{len(readers)}.html")
        readers.append(Reader(browser, path, **options))
        return readers[-1]

    yield open_report
    for reader in readers:
        reader.page.context.close()
        assert reader.problems == []
