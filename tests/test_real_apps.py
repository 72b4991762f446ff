"""Django's admin and Gitea, driven with a secret login and judged by their own databases."""

import shutil
from urllib.parse import quote_plus

import pytest

from support.apps import PASSWORD, USER, django_admin, gitea
from support.host import CONFIRMED, UNKNOWN
from support.marks import both_schemes, cases
from support.relay import Relay
from support.steps import click, effect, fill, holds, visit


class DjangoAdmin:
    start = staticmethod(django_admin)
    login, write = "/admin/login/", "/admin/auth/group/add/"
    rows = "select name from auth_group"

    @classmethod
    def add(cls, url, name):
        return effect(
            visit(url + cls.write),
            fill("Username:", USER),
            fill("Password:", "${secret:APP_PASSWORD}"),
            click("Log in"),
            fill("Name:", name),
            click("Save"),
            expect=holds({"appears": {"role": "listitem", "name_contains": "was added successfully"}}),
        )


class Gitea:
    start = staticmethod(gitea)
    login, write = "/user/login", f"/{USER}/books/issues/new"
    rows = "select name from issue"

    @classmethod
    def add(cls, url, name):
        return effect(
            visit(f"{url}{cls.login}?redirect_to={cls.write}"),
            {"action": "fill", "target": {"role": "textbox", "name_contains": "Username"}, "value": USER},
            {"action": "fill", "target": {"css": "input[type=password]"}, "value": "${secret:APP_PASSWORD}"},
            click("Sign In"),
            fill("Title", name),
            click("Create Issue"),
            follow_ups=["POST /-/fetch-redirect"],
            expect=holds({"appears": {"role": "heading", "name_contains": name}}),
        )


@pytest.fixture(
    scope="module",
    params=[pytest.param(kind, marks=pytest.mark.xdist_group(kind.__name__)) for kind in (DjangoAdmin, Gitea)],
)
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def app(kind):
    with kind.start() as app:
        yield app


@pytest.fixture
def relay(app, scheme):
    with Relay(scheme, app.port) as relay:
        yield relay


@both_schemes
@cases("ending", answered=CONFIRMED, answer_lost=UNKNOWN)
def test_one_approved_effect_makes_exactly_one_row(blank, kind, app, relay, scheme, ending):
    host = blank.init(relay, rules=[f"read http:POST:{relay.url}{kind.login}"], secrets={"APP_PASSWORD": PASSWORD})
    name = f"Bücher 帳簿 {scheme} {ending[1]}"
    addition = kind.add(relay.url, name)
    before = app.column(kind.rows)
    if ending == UNKNOWN:
        relay.lose_answers_to(f"POST {kind.write}")
        addition["expect"]["within_ms"] = 1000

    host.rehearsed(addition)
    assert app.column(kind.rows) == before
    assert name in host.statement()
    host.approve()
    results = [host("run", addition) for _ in range(2)]

    assert [result.ending for result in results] == [ending, ending]
    assert sorted(app.column(kind.rows)) == sorted([*before, name])
    assert relay.written.count(kind.write) == 1

    pack, trust = host.pack(), host.trust()
    traces = host.stored() + pack.read_bytes() + (results[0].out + results[0].err).encode()
    assert PASSWORD.encode() not in traces and quote_plus(PASSWORD).encode() not in traces
    shutil.rmtree(host.dir)
    report = host.ok("verify", pack, "--trust", trust)
    assert (report["verdict"], report["effects"][0]["outcome"]) == ("verified", ending[1])
