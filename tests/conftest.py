from contextlib import ExitStack

import pytest

pytest.register_assert_rewrite("support")

from support.desktop import Desktop  # noqa: E402
from support.host import BINARY, Host  # noqa: E402
from support.postgres import Postgres  # noqa: E402
from support.shop import Shop  # noqa: E402


def pytest_sessionstart():
    if not BINARY.is_file():
        pytest.exit(f"{BINARY} is missing: run `cargo build --workspace`, or set SENDONCE", returncode=1)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """A skipped test would leave a promise unchecked in a green run, so it counts as failed."""
    report = yield
    if report.skipped:
        report.outcome, report.longrepr = "failed", f"tests may not be skipped: {report.longrepr}"
    return report


@pytest.fixture
def scheme():
    """The `both_schemes` mark overrides this."""
    return "http"


@pytest.fixture
def shop(scheme):
    with Shop(scheme) as shop:
        yield shop


@pytest.fixture
def partner(scheme, shop):
    """A second server, which to a browser is another site. It is no origin unless a test makes it one."""
    with Shop(scheme, "127.0.0.2") as partner:
        shop.values["partner"] = partner.url
        yield partner


@pytest.fixture
def new_host(tmp_path):
    with ExitStack() as hosts:
        yield lambda name: hosts.enter_context(Host(tmp_path / name))


@pytest.fixture
def blank(new_host):
    """A host with no ledger yet."""
    return new_host("host")


@pytest.fixture
def host(blank, shop):
    """A host with the default policy: each write to the shop needs approval."""
    return blank.init(shop)


@pytest.fixture
def allowing(blank, shop):
    """A host that lets any POST to the shop out with no approver."""
    return blank.init(shop, rules=[f"allow http:POST:{shop.url}/*"])


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as postgres:
        yield postgres


@pytest.fixture
def desktop(blank):
    """An X server and a session bus, on which `blank` runs."""
    with Desktop(blank) as desktop:
        yield desktop
