"""A running inbox, with approvers in Chromium or with a passkey made in software."""

import base64
import hashlib
import http.client
import json
import secrets
from typing import Any

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa
from playwright.sync_api import Browser, Page, expect

from .host import Host
from .steps import Json
from .waiting import PATIENCE

PRESENT, VERIFIED, HAS_CREDENTIAL = 0x01, 0x04, 0x40

expect.set_options(timeout=PATIENCE * 1000)


class Inbox:
    def __init__(self, host: Host, *options: object) -> None:
        self.host = host
        self.command = host.start("inbox", "--listen", "127.0.0.1:0", *options)
        listening = json.loads(self.command.process.stdout.readline())
        self.address, self.url = listening["address"], listening["url"]
        self.origin = self.url.removesuffix("/")

    def invite(self, name: str = "bob", *options: object) -> str:
        return self.host.ok("approver", "invite", name, "--key", self.host.key, "--yes", *options)["url"]

    def request(self, method: str, path: str, body: bytes | None = None, **headers: str) -> http.client.HTTPResponse:
        usual = {"Host": self.origin.split("://")[1], "Origin": self.origin, "Content-Type": "application/json"}
        connection = http.client.HTTPConnection(self.address, timeout=PATIENCE)
        connection.request(method, path, body, {**usual, "Connection": "close", **headers})
        return connection.getresponse()

    def call(self, name: str, params: object = None, token: str = "", **headers: str) -> Any:
        headers |= {"Authorization": f"Bearer {token}"} if token else {}
        return json.load(self.request("POST", f"/api/{name}", json.dumps(params).encode(), **headers))

    def listed(self, token: str, **more: object) -> Json:
        return self.call("list", {"seen": None, "search": "", "limit": 100, **more}, token)


def refusal(answer: Any) -> str:
    return answer["error"]["code"]


def device(browser: Browser, **options: Any) -> Page:
    """A browser of its own, with a virtual authenticator that always verifies its user."""
    page = browser.new_context(**options).new_page()
    page.set_default_timeout(PATIENCE * 1000)
    devtools = page.context.new_cdp_session(page)
    devtools.send("WebAuthn.enable")
    abilities = {"hasResidentKey": True, "hasUserVerification": True, "isUserVerified": True}
    kind = {"protocol": "ctap2", "transport": "internal"}
    devtools.send("WebAuthn.addVirtualAuthenticator", {"options": kind | abilities})
    return page


def press(page: Page, name: str) -> None:
    page.get_by_role("button", name=name, exact=True).click()


def enrol(page: Page, link: str) -> Page:
    page.goto(link)
    press(page, "Create a passkey")
    expect(page.get_by_role("heading", name="Waiting")).to_be_visible()
    return page


def encode(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def _cbor(value: int | bytes | dict) -> bytes:
    def head(major: int, number: int) -> bytes:
        return bytes([major << 5 | number]) if number < 24 else bytes([major << 5 | 25]) + number.to_bytes(2)

    if isinstance(value, dict):
        return head(5, len(value)) + b"".join(_cbor(key) + _cbor(item) for key, item in value.items())
    if isinstance(value, bytes):
        return head(2, len(value)) + value
    return head(0, value) if value >= 0 else head(1, -1 - value)


class Passkey:
    """An authenticator and its browser in one, for the algorithms and mistakes that Chromium will not make."""

    def __init__(self, inbox: Inbox, algorithm: str = "ES256") -> None:
        self.inbox, self.credential = inbox, secrets.token_bytes(16)
        if algorithm == "ES256":
            self.key, self.how = ec.generate_private_key(ec.SECP256R1()), [ec.ECDSA(hashes.SHA256())]
            point = self.key.public_key().public_numbers()
            self.cose = {1: 2, 3: -7, -1: 1, -2: point.x.to_bytes(32), -3: point.y.to_bytes(32)}
        elif algorithm == "EdDSA":
            self.key, self.how = ed25519.Ed25519PrivateKey.generate(), []
            self.cose = {1: 1, 3: -8, -1: 6, -2: self.key.public_key().public_bytes_raw()}
        else:
            self.key, self.how = rsa.generate_private_key(65537, 2048), [padding.PKCS1v15(), hashes.SHA256()]
            self.cose = {1: 3, 3: -257, -1: self.key.public_key().public_numbers().n.to_bytes(256), -2: b"\1\0\1"}

    def _head(self, flags: int, site: str = "localhost") -> bytes:
        return hashlib.sha256(site.encode()).digest() + bytes([flags]) + bytes(4)

    def enrol(self, link: str, signer: ed25519.Ed25519PrivateKey | None = None) -> Any:
        invitation, secret, _ = link.split("#invite=")[1].split(".")
        signer = signer or ed25519.Ed25519PrivateKey.from_private_bytes(base64.urlsafe_b64decode(secret + "="))
        credential = bytes(16) + len(self.credential).to_bytes(2) + self.credential + _cbor(self.cose)
        data, origin = encode(self._head(PRESENT | VERIFIED | HAS_CREDENTIAL) + credential), self.inbox.origin
        ledger = self.inbox.host.ok("policy", "show")["ledger"]
        text = f"sendonce enrolment, version 1\nLedger: {ledger}\nOrigin: {origin}\nPasskey: {data}\n"
        signed = {"origin": origin, "authenticator_data": data, "signature": encode(signer.sign(text.encode()))}
        return self.inbox.call("enrol", {"invitation": invitation, **signed})

    def sign(
        self, namespace: str, text: str, flags: int = PRESENT | VERIFIED, site: str = "localhost", **client: object
    ) -> Json:
        challenge = encode(namespace.encode() + b"\0" + hashlib.sha256(text.encode()).digest())
        said = json.dumps({"type": "webauthn.get", "challenge": challenge, "origin": self.inbox.origin, **client})
        head = self._head(flags, site)
        signature = self.key.sign(head + hashlib.sha256(said.encode()).digest(), *self.how)
        parts = {"credential": self.credential, "authenticator_data": head, "client_data": said.encode()}
        return {name: encode(part) for name, part in {**parts, "signature": signature}.items()}
