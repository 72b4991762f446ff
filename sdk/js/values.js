// Errors, and values on their way to JSON.

import { createHash, randomUUID } from "node:crypto";

/** @typedef {{code: string, message: string, hint: string, retryable?: boolean}} Refusal */

export class SendonceError extends Error {
  /** @param {Refusal} refusal */
  constructor({ code, message, hint, retryable = false }) {
    super(message);
    this.name = "SendonceError";
    this.code = code;
    this.hint = hint;
    this.retryable = retryable;
    this.maybeDelivered = code === "connection_lost";
  }
}

export const lost = () =>
  new SendonceError({
    code: "connection_lost",
    message: "the host did not answer, and may have carried out the request",
    hint: "Look before you go on: `effect.show` tells what became of an effect, and its id is never sent twice.",
  });

/** @param {string} why */
export const noHost = (why) =>
  new SendonceError({
    code: "no_host",
    message: `the request reached no host: ${why}`,
    hint: "Start or connect again.",
    retryable: true,
  });

/** @param {string} message */
const badParams = (message) =>
  new SendonceError({ code: "bad_params", message, hint: "Pass JSON values, a BigInt, exact(…) or bytes." });

// `JSON.stringify` cannot write a number from its text, so it goes in as a marked string and then loses its quotes.
const MARK = randomUUID();
const MARKED = new RegExp(`"${MARK}([^"]*)"`, "g");

/** @param {string} text */
export function exact(text) {
  if (!/^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$/.test(text)) throw badParams(`${text} is not a JSON number`);
  return { toJSON: () => MARK + text, toString: () => text };
}

/**
 * @this {Record<string, unknown>}
 * @param {string} key
 * @param {unknown} value
 */
function plain(key, value) {
  const given = this[key];
  if (given instanceof Uint8Array) return Buffer.from(given).toString("base64");
  // `JSON.stringify` would send these as `{}`.
  const kind = Object.prototype.toString.call(value).slice(8, -1);
  if (/^(Map|Set|ArrayBuffer|Blob|File|FormData|Headers|URLSearchParams|Promise)$/.test(kind)) {
    throw new TypeError(`${key} is a ${kind}, which has no JSON form`);
  }
  if (typeof value === "number" && !Number.isFinite(value)) throw new TypeError(`${value} has no JSON form`);
  return typeof value === "bigint" ? MARK + value : value;
}

/** @param {object} message */
export function encode(message) {
  try {
    return Buffer.from(`${JSON.stringify({ jsonrpc: "2.0", ...message }, plain).replace(MARKED, "$1")}\n`);
  } catch (why) {
    throw badParams(String(why));
  }
}

const LONG_NUMBER = /[:,[]\s*-?\d{16}/;
const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/**
 * An integer that a `number` would round, such as a server's 64-bit id, comes as its digits in a string.
 * @param {string} line
 */
export function decode(line) {
  const keep = (/** @type {string} */ token) => (/^-?\d+$/.test(token) && !Number.isSafeInteger(+token) ? `"${token}"` : token);
  return JSON.parse(LONG_NUMBER.test(line) ? line.replace(TOKEN, keep) : line);
}

/** @param {{base64: string, sha256: string}} attachment */
export function bytesOf({ base64, sha256 }) {
  const content = Buffer.from(base64, "base64");
  if (createHash("sha256").update(content).digest("hex") === sha256) return content;
  const message = "the attachment does not match its digest";
  throw new SendonceError({ code: "attachment_damaged", message, hint: "Ask for it again." });
}
