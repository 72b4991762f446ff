"""Metrics and spans say what happened, and hold no content."""

import re
from http.client import HTTPConnection

from prometheus_client.openmetrics.parser import text_string_to_metric_families

from support.messages import DROP, in_turn
from support.rpc import connect, serve
from support.shop import RECEIPT


def test_prometheus_reads_a_hosts_metrics(allowing, shop):
    shop.answer_payments(in_turn(RECEIPT, DROP))
    host = serve(allowing, "--metrics", "127.0.0.1:0")
    address = re.search(r"http://(\S+)/metrics", host.process.stderr.readline().decode())[1]
    with connect(allowing) as rpc:
        for name in "needle-1", "needle-2":
            rpc("effect.run", effect=shop.by_http(name, id=name))
        rpc.error("effect.show", id="needle-3")

    (scraper := HTTPConnection(address)).request("GET", "/metrics")
    text = scraper.getresponse().read().decode()

    families = text_string_to_metric_families(text)
    samples = {(it.name, *it.labels.values()): it.value for family in families for it in family.samples}
    assert samples["sendonce_ledger_outcomes_total", "confirmed"] == 1
    assert samples["sendonce_ledger_outcomes_total", "outcome_unknown"] == 1
    assert samples["sendonce_operation_seconds_count", "effect.run"] == samples["sendonce_ledger_leases_total",] == 2
    assert samples["sendonce_errors_total", "unknown_effect"] == samples["sendonce_ledger_up",] == 1
    assert "needle" not in text


def test_spans_name_the_effect_and_hold_none_of_its_content(allowing, shop):
    allowing.env["SENDONCE_LOG"] = "trace"

    log = allowing.ok("run", shop.by_http("needle", purpose="needle")).err

    assert re.search(r"effect\{id=pay-1\}:commit\S* leased", log), log
    assert re.search(r"effect\{id=pay-1\}: close time.busy", log), log
    assert "needle" not in log and "/payments" not in log
