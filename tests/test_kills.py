"""Hosts under load are killed again and again. `SENDONCE_KILLS=1000` makes it that many."""

import contextlib
import itertools
import json
import os
import random
import subprocess
import time
from collections import Counter

import psutil

from support.waiting import eventually

KILLS = int(os.environ.get("SENDONCE_KILLS", "20"))
AT_ONCE = 16
BROWSER_EVERY = 10


def processes_of(host):
    """Whatever a host started keeps its temporary folder in its environment, even once it has lost its parent."""

    def is_its(process):
        with contextlib.suppress(psutil.Error):
            return process.environ().get("TMPDIR", "").startswith(str(host.temp)) or any(
                str(host.temp) in word for word in process.cmdline()
            )

    return [process for process in psutil.process_iter() if is_its(process)]


def test_kills_under_load_double_no_write_lose_no_receipt_and_leave_no_process(allowing, shop):
    chance, numbers = random.Random(9), itertools.count()
    unanswered, receipts = {}, {}

    def start(effects):
        process = allowing.spawn("serve", "--stdio", stdin=subprocess.PIPE).process
        for name, effect in effects.items():
            request = {"jsonrpc": "2.0", "id": name, "method": "effect.run", "params": {"effect": effect}}
            process.stdin.write(json.dumps(request).encode() + b"\n")
        process.stdin.flush()
        return process

    def take_answers(process):
        for line in process.communicate()[0].splitlines(keepends=True):
            if line.endswith(b"\n") and (result := json.loads(line)["result"])["outcome"] != "not_sent":
                assert receipts.setdefault(result["id"], result["receipt"]) == result["receipt"]
                unanswered.pop(result["id"], None)

    for turn in range(KILLS // 2):
        has_browser = turn % BROWSER_EVERY == 1
        names = [f"pay-{next(numbers)}" for _ in range(max(AT_ONCE - len(unanswered), 4))]
        unanswered |= {name: shop.by_http(name, id=name) for name in names}
        page = {"page": shop.by_form(f"page-{turn}", id=f"page-{turn}")} if has_browser else {}
        seen = len(shop.requests)
        pair = [start(unanswered | page), start(unanswered)]
        if has_browser:
            eventually(lambda seen=seen: any(it.method == "GET" for it in shop.requests[seen:]), "the browser")
            assert len(processes_of(allowing)) > 2
        else:
            some = seen + chance.randint(1, 4)
            eventually(lambda some=some: len(shop.requests) >= some, "the load", every=0.0002)
        for process in pair:
            time.sleep(chance.uniform(0, 0.3 if has_browser else 0.002))
            process.kill()
        for process in pair:
            take_answers(process)
    take_answers(start(unanswered))

    sent = Counter(write.form.get("amount") or write.json["amount"] for write in shop.writes)
    outcomes = allowing.audited()
    print(f"{KILLS} kills: {len(sent)} writes, {dict(Counter(outcomes.values()))}")
    assert set(sent.values()) == {1} and not unanswered
    for name, outcome in outcomes.items():
        assert (outcome, sent[name]) in [("confirmed", 1), ("outcome_unknown", 1), ("outcome_unknown", 0), (None, 0)]
    listed = {it["id"]: it["receipt"] for it in allowing.ok("list", "--limit", len(outcomes))["effects"]}
    assert receipts.items() <= listed.items() and sent.keys() <= outcomes.keys()
    eventually(lambda: not processes_of(allowing), "every process to end")
    allowing.ok("fsck")
