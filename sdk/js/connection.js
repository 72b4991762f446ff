// Overlapping JSON-RPC requests on one pair of streams.

import { SendonceError, decode, encode, lost, noHost } from "./values.js";

/** The host's limit. Its refusal of a longer line cannot say which request that was. */
const MAX_MESSAGE = 160 << 20;
/** How long a host has to answer after a deadline. */
export const PATIENCE_MS = 150_000;
/** Past this, a timer would fire at once. */
const LONGEST_MS = 2 ** 31 - 1 - PATIENCE_MS;

export class Connection {
  /** @type {Map<number, {resolve: (result: unknown) => void, reject: (error: Error) => void}>} */
  #open = new Map();
  #count = 0;
  #ended = false;
  #input;
  #output;
  /** @type {SendonceError | undefined} Why a host could not start. */
  farewell;

  /**
   * @param {import("node:stream").Readable} input
   * @param {import("node:stream").Writable} output
   */
  constructor(input, output) {
    this.#input = input;
    this.#output = output.on("error", () => (this.#ended = true));
    /** Settles when no more answers can come. */
    this.done = this.#read();
  }

  /**
   * @param {string} method
   * @param {object} [params]
   * @param {{timeoutMs?: number, signal?: AbortSignal}} [options]
   * @returns {Promise<unknown>}
   */
  async call(method, params, { timeoutMs, signal } = {}) {
    const id = ++this.#count;
    const deadline = signal?.aborted ? 0 : timeoutMs && Math.ceil(Math.min(Math.max(timeoutMs, 0), LONGEST_MS));
    const line = encode({ id, method, params, deadline_ms: deadline });
    if (line.length > MAX_MESSAGE) {
      const message = "the request is over the limit of 160 MiB";
      throw new SendonceError({ code: "bad_message_size", message, hint: "Send less in one request." });
    }
    if (this.#ended) throw noHost("the connection has ended");

    const cancel = () => this.#ended || this.#output.write(encode({ method: "cancel", params: { id } }));
    const giveUp = () => this.#open.get(id)?.reject(lost());
    const timer = deadline === undefined ? undefined : setTimeout(giveUp, deadline + PATIENCE_MS);
    signal?.addEventListener("abort", cancel);
    try {
      return await new Promise((resolve, reject) => {
        this.#open.set(id, { resolve, reject });
        this.#output.write(line);
      });
    } finally {
      this.#open.delete(id);
      signal?.removeEventListener("abort", cancel);
      clearTimeout(timer);
    }
  }

  /** Returns once the open requests have their answers. */
  async close() {
    this.#ended = true;
    this.#output.end();
    const timer = setTimeout(() => this.#input.destroy(), 2 * PATIENCE_MS);
    await this.done;
    clearTimeout(timer);
  }

  async #read() {
    try {
      let start = "";
      for await (const chunk of this.#input.setEncoding("utf8")) {
        const lines = chunk.split("\n");
        lines[0] = start + lines[0];
        start = lines.pop();
        for (const line of lines) this.#handOut(decode(line));
      }
    } catch {
      // However it broke, the open requests learn below that no answer will come.
    }
    this.#ended = true;
    this.#output.destroy();
    for (const { reject } of this.#open.values()) reject(lost());
  }

  /** @param {{jsonrpc?: string, id: number, result?: unknown, error?: any}} message */
  #handOut({ jsonrpc, id, result, error }) {
    if (!jsonrpc) this.farewell = new SendonceError(error);
    else if (error) this.#open.get(id)?.reject(new SendonceError(error.data));
    else this.#open.get(id)?.resolve(result);
  }
}
