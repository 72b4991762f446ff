"""A cooperating app is restored together with Python, and no restore undoes or repeats an effect."""

import pytest

from support import rpc, sdk
from support.host import REPOSITORY
from support.manual import example
from support.messages import Reply, html
from support.steps import click
from support.surfaces import Surface

SCRIPT = Reply(200, (REPOSITORY / "sdk/appspace.js").read_bytes(), [("Content-Type", "text/javascript")])
PAGE = example("appspace.md", "html")


def serve(shop, page=PAGE):
    shop.routes.update({"GET /appspace.js": SCRIPT, "GET /seats": html(page)})
    return f"{shop.url}/seats"


class App(Surface):
    def __call__(self, verb, **params):
        return self.rpc(f"appspace.{verb}", surface=self.id, world="seats", **params)

    def refuses(self, verb, **params):
        return self.rpc.error(f"appspace.{verb}", surface=self.id, world="seats", **params)["code"]

    def add_seat(self):
        self.act(click("Add a seat"))
        self.rpc("machine.run", code="total = globals().get('total', 0) + 40")

    @property
    def both(self):
        """What the page says, and Python's total."""
        return self.observe()["text"].split('status "')[1].split('"')[0], self.rpc("machine.run", code="total")["value"]


@pytest.fixture
def call(host):
    with rpc.stdio(host) as call:
        yield call


def test_the_manual_works(allowing, shop):
    serve(shop)
    with sdk.start(allowing) as host:
        names = {"host": host, "site": shop.url}
        exec(example("appspace.md", "python"), names)
        assert "1 seats, confirmed" in host.surface.observe(surface=names["surface"])["text"]
        assert host.machine.run(code="total")["value"] == "40"
    assert [write.json for write in shop.writes] == [{"amount": 40}]


def test_branches_restore_both_sides_and_are_states_of_the_world(call, shop):
    app = App(call, serve(shop))
    app.add_seat()
    base = app("checkpoint")["checkpoint"]
    app.add_seat()
    two = app("branch", label="two")["checkpoint"]
    app.add_seat()
    three = app("branch", label="three")["checkpoint"]
    app("restore", checkpoint=base)
    assert (app.both, app("attach")["active"]) == (("1 seats, unpaid", "40"), base)

    app("adopt", checkpoint=two, active=base)
    assert app.refuses("adopt", checkpoint=three, active=base) == "head_moved"
    assert app.refuses("checkpoint", parent=base) == "head_moved"
    assert (app.both, app("attach")["active"]) == (("2 seats, unpaid", "80"), two)

    edges = call("world.open", world="seats", state=base)["edges"]
    assert edges == [{"label": "two", "to": two}, {"label": "three", "to": three}]
    assert "3 seats" in call("world.open", world="seats", state=three)["outline"]["text"]


def test_a_restore_neither_undoes_nor_repeats_an_effect(call, host, shop):
    app = App(call, serve(shop))
    app.add_seat()
    unpaid = app("checkpoint")["checkpoint"]
    assert app.refuses("finalize", id="pay-1") == "not_staged"
    app("stage", effect=shop.by_http())
    assert (app("finalize", id="pay-1")["effect"]["state"], shop.writes) == ("waiting_approval", [])
    host.approve()
    paid = app("finalize", id="pay-1")["effect"]
    app("restore", checkpoint=unpaid)
    assert app.both == ("1 seats, confirmed", "40")
    app("stage", effect=shop.by_http())
    assert app("finalize", id="pay-1")["effect"]["receipt"] == paid["receipt"]
    assert (paid["state"], len(shop.writes)) == ("sealed", 1)


def test_neither_staging_nor_an_app_that_writes_as_it_loads_sends_anything(allowing, shop):
    eager = PAGE.replace("load: (saved) =>", "load: async (saved) => await fetch('/payments', {method: 'POST'}) &&")
    with rpc.stdio(allowing) as call:
        app = App(call, serve(shop, eager))
        kept = app("checkpoint", app_only=True)["checkpoint"]
        app.act(click("Add a seat"))
        app("restore", checkpoint=kept)
        app.shows("0 seats")
        assert app("stage", effect=shop.by_http())["effect"]["outcome"] is None
    assert shop.writes == []


def test_with_python_gone_a_restore_changes_nothing(host, shop):
    with rpc.stdio(host) as call:
        app = App(call, serve(shop))
        app.add_seat()
        kept = app("checkpoint")["checkpoint"]
    with rpc.stdio(host) as call:
        app = App(call, serve(shop))
        app.add_seat(), app.add_seat()
        assert (app.refuses("restore", checkpoint=kept), app.both) == ("unknown_checkpoint", ("2 seats, unpaid", "80"))
        app("restore", checkpoint=kept, app_only=True)
        assert app.both == ("1 seats, unpaid", "80")


def test_an_app_that_fails_to_load_leaves_both_sides_as_they_were(call, shop):
    picky = "load: (saved) => { show(order = saved); if (saved.seats === 1) throw new Error('no') },"
    app = App(call, serve(shop, PAGE.replace("load: (saved) => show((order = saved)),", picky)))
    app.add_seat()
    kept = app("checkpoint")["checkpoint"]
    app.add_seat()
    assert (app.refuses("restore", checkpoint=kept), app.both) == ("app_failed", ("2 seats, unpaid", "80"))


def test_a_state_goes_only_to_the_app_that_it_came_from(blank, shop, partner):
    with rpc.stdio(blank.init(shop, partner)) as call:
        kept = App(call, serve(shop))("checkpoint", app_only=True)["checkpoint"]
        for url in serve(partner), serve(shop, PAGE.replace("seats/1", "seats/2")):
            assert App(call, url).refuses("restore", checkpoint=kept) == "app_differs"
        assert App(call, f"{shop.url}/form.html").refuses("attach") == "app_absent"


def test_a_state_that_cannot_be_kept_is_refused(blank, shop):
    refusals = {
        "'tangerine-4711'": "app_state_refused",
        "'x'.repeat(5e6)": "app_state_refused",
        "order.seats++": "app_busy",
    }
    with rpc.stdio(blank.init(shop, secrets={"PIN": "tangerine-4711"})) as call:
        for state, code in refusals.items():
            app = App(call, serve(shop, PAGE.replace("save: () => order", f"save: () => {state}")))
            assert app.refuses("checkpoint", app_only=True) == code
        assert app("attach")["checkpoints"] == []
