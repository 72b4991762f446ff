"""`doctor` finds each fault, its fixes work, and it changes nothing."""

import subprocess

from support.host import BINARY
from support.resident import add


def fixes(host):
    """By the name of each check that failed."""
    result = host("doctor")
    failed = {check["name"]: check["fix"] for check in result["checks"] if not check["ok"]}
    assert (result.code, result["ok"]) == ((1, False) if failed else (0, True))
    return failed


def test_a_sound_set_up_passes_and_nothing_is_sent_or_recorded(blank, shop):
    host = blank.init(shop, secrets={"TOKEN": "typed on Windows\r"})
    add(host, "notes")
    records = host.ok("fsck")["records"]

    checks = {check["name"]: check for check in host.ok("doctor")["checks"]}

    parts = ["ledger", "disk", "approvers", "chromium", "python", "app notes", "ssh-keygen"]
    assert [part for part in parts if checks[part]["fix"]] == []
    assert "white space" in checks["secret TOKEN"]["detail"] and "typed on" not in str(checks)
    assert (host.ok("fsck")["records"], shop.requests) == (records, [])


def test_each_fault_is_found_and_its_fix_works(blank, shop):
    blank.ok("init", "--secret", "PIN=desktop:zenity")
    (blank.dir / "host.key").chmod(0o644)
    blank.env.update(SENDONCE_PYTHON="/bin/false", TMPDIR=str(blank.root / "absent"), SENDONCE_CHROMIUM="absent")

    found = fixes(blank)

    left = {"chromium", "python", "secret PIN", "temporary folder"}
    assert set(found) == {"ledger", "origins", "approvers", *left}
    script = " && ".join(found[name] for name in ["ledger", "origins", "approvers"])
    script = script.replace("URL", shop.url).replace("NAME=PUBKEY_FILE", "ana=ana.pub")
    env = {**blank.env, "PATH": f"{BINARY.parent}:{blank.env['PATH']}"}
    subprocess.run(["sh", "-c", script], cwd=blank.root, env=env, check=True)
    assert set(fixes(blank)) == left


def test_an_app_whose_python_lacks_the_sdk_gets_the_command_to_install_it(host):
    add(host, "notes")
    subprocess.run([host.env["SENDONCE_PYTHON"], "-m", "venv", "--without-pip", host.root / "bare"], check=True)
    host.env.update(SENDONCE_PYTHON=str(host.root / "bare/bin/python"), SENDONCE_CHROMIUM="absent")

    assert fixes(host)["app notes"] == f"{host.root}/bare/bin/python -m pip install berthos-sdk"


def test_a_restored_ledger_is_told_how_to_lift_its_hold(host):
    host.ok("backup", "--out", "old.backup")
    host.env.update(SENDONCE_DIR=str(host.root / "restored"), SENDONCE_CHROMIUM="absent")
    host.ok("restore", "old.backup")

    (hold,) = [check for check in host("doctor")["checks"] if check["name"] == "hold"]

    assert hold["ok"] and "policy remove --hold --key" in hold["fix"]
