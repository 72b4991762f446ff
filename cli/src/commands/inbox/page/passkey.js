// WebAuthn. The challenge is computed here, from the text that is shown.

/** @typedef {Uint8Array<ArrayBuffer>} Bytes */

/** @param {string} text */
const utf8 = (text) => new TextEncoder().encode(text);

/** @param {ArrayBuffer | Bytes} bytes */
function base64url(bytes) {
  const plain = btoa(String.fromCharCode(...new Uint8Array(bytes)));
  return plain.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
}

/** @param {Bytes} bytes */
const sha256 = async (bytes) => new Uint8Array(await crypto.subtle.digest("SHA-256", bytes));

/** @param {number} length */
const random = (length) => crypto.getRandomValues(new Uint8Array(length));

/**
 * @param {string} namespace
 * @param {Bytes} hash
 */
async function signHash(namespace, hash) {
  const challenge = Uint8Array.of(...utf8(namespace), 0, ...hash);
  const made = await navigator.credentials.get({ publicKey: { challenge, userVerification: "required" } });
  const { rawId, response } = /** @type {PublicKeyCredential & {response: AuthenticatorAssertionResponse}} */ (made);
  return {
    credential: base64url(rawId),
    authenticator_data: base64url(response.authenticatorData),
    client_data: base64url(response.clientDataJSON),
    signature: base64url(response.signature),
  };
}

/**
 * @param {string} namespace
 * @param {string} text
 */
export const sign = async (namespace, text) => signHash(namespace, await sha256(utf8(text)));

/**
 * Signs the root of a hash tree over the texts, and gives each its path. A random neighbour comes first, so that no
 * path lets an auditor test a guess at another text.
 * @param {string} namespace
 * @param {string[]} texts
 */
export async function signEach(namespace, texts) {
  const paths = texts.map(() => /** @type {string[]} */ ([]));
  /** @typedef {{hash: Bytes, under: string[][]}} Tree */
  /** @type {(left: Tree, right: Tree) => Promise<Tree>} */
  const join = async (left, right) => {
    const [forLeft, forRight] = [base64url(right.hash), base64url(left.hash)];
    for (const path of left.under) path.push(forLeft);
    for (const path of right.under) path.push(forRight);
    const at = left.hash.findIndex((byte, at) => byte !== right.hash[at]);
    const [low, high] = left.hash[at] < right.hash[at] ? [left, right] : [right, left];
    return { hash: await sha256(Uint8Array.of(1, ...low.hash, ...high.hash)), under: left.under.concat(right.under) };
  };
  /** @type {(from: number, to: number) => Promise<Tree>} */
  const tree = async (from, to) => {
    const middle = (from + to) >> 1;
    if (middle > from) return join(...(await Promise.all([tree(from, middle), tree(middle, to)])));
    return join({ hash: await sha256(utf8(texts[from])), under: [paths[from]] }, { hash: random(32), under: [] });
  };
  return { assertion: await signHash(namespace, (await tree(0, texts.length)).hash), paths };
}

/**
 * Makes a passkey, and signs it with the key in the invitation's link.
 * @param {{invitation: string, secret: string, name: string, ledger: string}} invited
 */
export async function create({ invitation, secret, name, ledger }) {
  const jwk = { kty: "OKP", crv: "Ed25519", x: invitation, d: secret };
  const key = await crypto.subtle.importKey("jwk", jwk, "Ed25519", false, ["sign"]).catch(() => {
    throw new Error("The link is damaged, or this browser is too old for it.");
  });
  const made = await navigator.credentials.create({
    publicKey: {
      rp: { name: "sendonce" },
      // With a fixed id, a new passkey would replace an enrolled one before the ledger had accepted it.
      user: { id: random(16), name, displayName: name },
      challenge: random(32),
      pubKeyCredParams: [-7, -8, -257].map((alg) => ({ type: "public-key", alg })),
      authenticatorSelection: { residentKey: "required", requireResidentKey: true, userVerification: "required" },
    },
  });
  const { response } = /** @type {PublicKeyCredential & {response: AuthenticatorAttestationResponse}} */ (made);
  const [origin, data] = [location.origin, base64url(response.getAuthenticatorData())];
  const text = `sendonce enrolment, version 1\nLedger: ${ledger}\nOrigin: ${origin}\nPasskey: ${data}\n`;
  const signature = base64url(await crypto.subtle.sign("Ed25519", key, utf8(text)));
  return { invitation, origin, authenticator_data: data, signature };
}
