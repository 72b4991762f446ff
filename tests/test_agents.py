"""An agent files an issue in Gitea through each door, and the set-ups in docs/agents.md work."""

import asyncio
import base64
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from support import rpc
from support.apps import PASSWORD, USER, gitea
from support.host import BINARY, REPOSITORY, Command
from support.marks import cases
from support.mcp_client import session, use
from support.relay import Relay
from support.sdk import node, sendonce, start
from support.steps import click, effect, fill, holds, http, step
from support.waiting import PATIENCE

NEW_ISSUE = f"/{USER}/books/issues/new"
SECRET = "${secret:GITEA_PASSWORD}"
MANUAL = (REPOSITORY / "docs/agents.md").read_text()

with_gitea = pytest.mark.xdist_group("agents")


@pytest.fixture(scope="module")
def app():
    with gitea() as app:
        yield app


class Errand:
    """What an agent is asked to do, and the checks of the approver and the auditor."""

    def __init__(self, host, app, relay, title):
        self.host, self.app, self.relay, self.title = host, app, relay, title
        self.url = f"{relay.url}/user/login?redirect_to={NEW_ISSUE}"
        name = step("fill", {"role": "textbox", "name_contains": "Username"}, value=USER)
        password = step("fill", {"css": "input[type=password]"}, value=SECRET)
        self.login = {"steps": [name, password, click("Sign In")], "expect": holds({"url": NEW_ISSUE})}
        self.filing = {
            "id": "issue-1",
            "steps": [fill("Title", title), click("Create Issue")],
            "follow_ups": ["POST /-/fetch-redirect"],
            "expect": holds({"appears": {"role": "heading", "name_contains": title}}),
        }

    def rows(self):
        return self.app.column("select name from issue").count(self.title)

    def approve(self):
        self.host.wait_for_state("issue-1", "waiting_approval")
        assert self.rows() == 0 and self.title in self.host.statement("issue-1")
        self.host.approve("issue-1")

    def audit(self):
        assert self.rows() == self.relay.written.count(NEW_ISSUE) == 1
        assert self.host.audited() == {"issue-1": "confirmed"}
        assert PASSWORD.encode() not in self.host.stored()


@pytest.fixture
def errand(blank, app, request):
    with Relay("http", app.port) as relay:
        blank.init(relay, rules=[f"read http:POST:{relay.url}/user/login"], secrets={"GITEA_PASSWORD": PASSWORD})
        yield Errand(blank, app, relay, request.node.name)


@with_gitea
def test_an_mcp_client_files_one_issue_from_what_it_sees(errand):
    async def story():
        async with session(errand.host) as client:
            surface = (await use(client, "surface_open", url=errand.url))["surface"]

            async def references(*lines):
                outline = (await client.call_tool("surface_observe", {"surface": surface})).content[1].text
                found = (next(it for it in outline.splitlines() if line in it) for line in lines)
                return [{"ref": re.search(r"\[(\w+)\]", line)[1]} for line in found]

            name, password, button = await references('textbox "Username', 'textbox "Password', 'button "Sign In"')
            steps = [step("fill", name, value=USER), step("fill", password, value=SECRET), step("click", button)]
            entered = await use(client, "surface_act", surface=surface, **{**errand.login, "steps": steps})
            assert (entered["outcome"], entered["sent"]) == ("confirmed", False), entered

            text, _, image = (
                await client.call_tool("surface_observe", {"surface": surface, "screenshot": True})
            ).content
            assert base64.b64decode(image.data).startswith(b"\x89PNG") and image.data not in text.text

            title, button = await references('textbox "Title"', 'button "Create Issue"')
            steps = [step("fill", title, value=errand.title), step("click", button)]
            waiting = await use(client, "surface_act", surface=surface, **{**errand.filing, "steps": steps})
            tool, arguments = re.search(r"call (\w+) with (\{.*\})", waiting["next"]).groups()
            commit = asyncio.create_task(use(client, tool, **json.loads(arguments)))
            await asyncio.to_thread(errand.approve)
            assert (await commit)["outcome"] == "confirmed"

    asyncio.run(story())
    errand.audit()


@with_gitea
def test_the_python_sdk_files_one_issue(errand):
    with start(errand.host) as client:
        surface = client.surface.open(url=errand.url)["surface"]
        assert client.surface.act(surface=surface, **errand.login)["outcome"] == "confirmed"
        (picture,) = client.surface.observe(surface=surface, screenshot=True)["attachments"]
        assert sendonce.bytes_of(picture).startswith(b"\x89PNG")
        assert client.surface.act(surface=surface, **errand.filing)["state"] == "waiting_approval"
        errand.approve()
        assert client.effect.commit(id="issue-1")["outcome"] == "confirmed"
    errand.audit()


@with_gitea
def test_the_javascript_sdk_files_one_issue(errand):
    given = {"url": errand.url, "login": errand.login, "filing": errand.filing}
    with node(errand.host, "file_issue.mjs", given) as script:
        errand.approve()
        assert script.communicate(timeout=PATIENCE)[0] == "PNG confirmed"
    errand.audit()


def example(language):
    return re.search(rf"```{language}\n(.*?)```", MANUAL, re.DOTALL)[1]


@cases("language, program, name", python=("python", sys.executable, "pay.py"), javascript=("js", "node", "pay.mjs"))
def test_the_manuals_example_pays_once(host, shop, language, program, name):
    shutil.copytree(REPOSITORY / "sdk/js", host.root / "node_modules/sendonce")
    env = {**host.env, "SHOP": shop.url, "SENDONCE": str(BINARY), "PYTHONPATH": str(REPOSITORY / "sdk/python")}
    with subprocess.Popen([program, host.file(example(language), name)], env=env, stdout=subprocess.PIPE) as script:
        host.wait_for_state("pay-1", "waiting_approval")
        host.approve()
        assert script.communicate(timeout=PATIENCE)[0] == b"confirmed\n"
    assert [write.body for write in shop.writes] == [b'{"amount":120.00}']


def test_an_agent_needs_only_the_socket_of_another_users_host(blank, shop):
    """Only root can be several users. For anyone else this checks the mode and group of the socket, and its use."""
    is_root = os.geteuid() == 0
    group, owner, agent, stranger = (61000, 61001, 61002, 61003) if is_root else (os.getegid(), *[os.geteuid()] * 3)
    host = blank.init(shop, secrets={"TOKEN": "only-the-host-knows"})
    payment = effect(http("POST", f"{shop.url}/payments", headers={"X-Api-Key": "${secret:TOKEN}"}))

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        binary, socket = shutil.copy(BINARY, folder), folder / "agents.sock"
        host.env["SENDONCE_DIR"] = str(ledger := shutil.move(host.dir, folder))
        (folder / "pay.json").write_text(json.dumps(payment))
        for path in folder, *folder.rglob("*"):
            os.chown(path, owner, -1)

        def run_as(user, *args, **env):
            who = {"user": user, "group": user, "extra_groups": [] if user == stranger else [group]} if is_root else {}
            pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
            env = {"SENDONCE_DIR": ledger, **env}
            return Command(subprocess.Popen([binary, *map(str, args)], cwd=folder, env=env, **pipes, **who))

        server = run_as(owner, "serve", "--socket", socket, "--group", group, TOKEN=host.env["TOKEN"])
        try:
            assert server.process.stdout.readline().startswith(b"Serving")
            assert (socket.stat().st_mode & 0o777, socket.stat().st_gid) == (0o660, group)
            waiting = run_as(agent, "run", "pay.json", "--json", SENDONCE_SOCKET=socket).finish()
            assert waiting["state"] == "waiting_approval"
            if is_root:
                assert waiting["asked_by"] == f"socket:{agent}"
                assert "denied" in run_as(agent, "policy", "show", "--json").finish().advice
                assert "denied" in run_as(stranger, "list", "--json", "--socket", socket).finish().advice
            host.approve()

            words = json.loads(example("json"))["mcpServers"]["sendonce"]["args"]
            mcp = run_as(agent, *words[:-1], socket)
            with rpc.Rpc(mcp.process.stdout, mcp.process.stdin, mcp) as client:
                client(
                    "initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "", "version": ""}
                )
                answer = client("tools/call", name="effect_commit", arguments={"id": "pay-1"})
                assert json.loads(answer["content"][0]["text"])["outcome"] == "confirmed"
        finally:
            server.kill()
    assert [write.headers["X-Api-Key"] for write in shop.writes] == ["only-the-host-knows"]
