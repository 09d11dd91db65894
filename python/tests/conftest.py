import asyncio
import inspect
import os
import shutil
import subprocess
import uuid
from pathlib import Path

import pytest


def lacking(reason):
    """Skip for want of something, unless skips are forbidden."""
    if os.environ.get("TURNTREE_NO_SKIP") == "1":
        pytest.fail(f"TURNTREE_NO_SKIP is set, but {reason}")
    pytest.skip(reason)


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Run an `async def` test on a loop of its own."""
    if not inspect.iscoroutinefunction(pyfuncitem.obj):
        return None
    names = inspect.signature(pyfuncitem.obj).parameters
    asyncio.run(pyfuncitem.obj(**{name: pyfuncitem.funcargs[name] for name in names}))
    return True


@pytest.fixture
def path(tmp_path):
    return tmp_path / "history.turntree"


@pytest.fixture(params=["file", "postgresql"])
def location(request, path):
    """A place for an empty store, on each backend."""
    if request.param == "file":
        return path
    if not (server := os.environ.get("TURNTREE_TEST_POSTGRES")):
        lacking("there is no PostgreSQL server; run under scripts/with-postgres")
    schema = f"python_{uuid.uuid4().hex}"
    subprocess.run(["psql", server, "-qXc", f"CREATE SCHEMA {schema}"], check=True)
    return f"{server}?options=-csearch_path={schema}"


@pytest.fixture
def store(path):
    import turntree

    with turntree.Store(path) as store:
        yield store


@pytest.fixture
def corpus():
    if not (shared := os.environ.get("TURNTREE_SHARED")):
        lacking("TURNTREE_SHARED does not say where the history corpus is")
    return Path(shared) / "corpus"


# Playwright runs an event loop on the main thread, so it must be gone before any async test.
@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    found = (shutil.which(name) for name in ("chromium", "chromium-browser", "google-chrome"))
    if not (executable := next(filter(None, found), None)):
        lacking("there is no chromium on PATH for the browser tests")
    offline = [
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=offline)
        yield browser
        browser.close()
