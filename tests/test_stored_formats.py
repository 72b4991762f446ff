"""What an earlier release stored opens whole."""

import shutil

from support.host import CONFIRMED, REPOSITORY, UNKNOWN

V1 = REPOSITORY / "fixtures/v1"
OUTCOMES = {
    "by-form": "confirmed",
    "answer-lost": "outcome_unknown",
    "denied": "rejected",
    "row-1": "confirmed",
    "row-2": "confirmed",
    "allowed": "confirmed",
    "standing": "confirmed",
    "erased": "confirmed",
    "waiting": None,
}


def outcomes(result):
    return {effect["id"]: effect["outcome"] for effect in result["effects"]}


def test_a_version_1_pack_verifies(blank):
    assert outcomes(blank.ok("verify", V1 / "whole.pack", "--trust", V1 / "host.trust")) == OUTCOMES
    one = blank.ok("verify", V1 / "one.pack", "--trust", V1 / "host.trust")
    assert outcomes(one) == {"by-form": "confirmed"}


def test_a_version_1_ledger_opens_whole_and_goes_on(blank):
    shutil.copytree(V1 / "ledger", blank.dir)

    blank.ok("fsck")

    assert outcomes(blank.ok("list")) == OUTCOMES
    assert blank("commit", "by-form").ending == CONFIRMED and blank("commit", "answer-lost").ending == UNKNOWN
    assert blank("show", "by-form")["response"]["body"] == '<p role="status">Paid</p>'
    assert 'json /amount = "9.00"' in blank.statement("waiting")
    blank.ok("verify", blank.pack(), "--trust", V1 / "host.trust", "--extends", V1 / "whole.pack")
