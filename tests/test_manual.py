"""The manual's first examples work as they are written, and its links lead somewhere."""

import re
import subprocess

from support.host import BINARY, CONFIRMED, REPOSITORY
from support.messages import Reply, html

LOGIN = html(
    '<form method="post" action="/login"><label>Password <input type="password" name="password"></label>'
    "<button>Sign in</button></form>"
)


def blocks(page, language, shop):
    text = (REPOSITORY / page).read_text().replace("https://shop.example", shop.url)
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def test_the_readmes_first_effect_pays_once_and_verifies(blank, shop):
    shop.routes["GET /login"] = LOGIN
    shop.routes["POST /login"] = Reply(303, b"", [("Location", "/form.html")])
    blank.file(blocks("README.md", "yaml", shop)[0], "pay.yaml")
    for made_by_the_fixture in blank.root.glob("ana*"):
        made_by_the_fixture.unlink()
    env = {**blank.env, "SHOP_PASSWORD": "correct horse", "PATH": f"{BINARY.parent}:{blank.env['PATH']}"}

    script = blocks("README.md", "sh", shop)[1]
    ran = subprocess.run(["bash", "-c", script], cwd=blank.root, env=env, input="y\n", text=True, capture_output=True)

    assert ran.returncode == 0 and "verified: 1 effect" in ran.stdout, ran
    assert 'form amount = "120.00"' in ran.stderr
    assert [write.path for write in shop.writes] == ["/login", "/login", "/payments"]


def test_the_effect_references_example_is_sent_as_typed(blank, shop):
    host = blank.init(shop, secrets={"SHOP_TOKEN": "token-of-the-shop"})
    shop.routes["POST /orders/7/refunds"] = Reply(201, b'{"state": "refunded"}', [])
    refund = host.file(blocks("docs/effects.md", "yaml", shop)[0], "refund.yaml")

    result = host.carry_out(refund, "--param", "order=7", "--param", 'reason=a "dent"')

    assert result.ending == CONFIRMED
    assert [write.body for write in shop.writes] == [b'{"amount":120.00,"reason":"a \\"dent\\""}']


def test_every_link_in_the_manual_leads_to_a_file():
    pages = [REPOSITORY / "README.md", *REPOSITORY.glob("docs/*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text())]
    assert links and [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
