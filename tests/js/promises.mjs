// Each case runs in a process of its own. A line on standard input says that the server has the held request.
import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { once } from "node:events";
import process from "node:process";
import { SendonceError, bytesOf, connect, exact, start } from "sendonce";

const { name, effect } = JSON.parse(process.argv[2]);
const dir = process.env.SENDONCE_DIR;
const held = () => once(process.stdin, "data");

const cases = {
  async exact(host) {
    effect.steps[0].json = { amount: exact("120.00"), ref: 9007199254740993n, note: "a\u2028b" };
    const { outcome, response } = await host.effect.run({ effect });
    assert.equal(outcome, "confirmed");
    assert.deepEqual(response.json, { id: "9007199254740993", text: '\\":9007199254740993', safe: [2 ** 53 - 1, 0.5] });
    const other = await connect();
    assert.equal((await other.effect.show({ id: effect.id })).state, "sealed");
    await other.close();
  },

  async errors(host) {
    await assert.rejects(host.effect.show({ id: "none" }), { name: "SendonceError", code: "unknown_effect" });
    await assert.rejects(host.later.operation(), { code: "bad_method", message: /later\.operation/ });
    await assert.rejects(host.effect.list({ limit: NaN }), { code: "bad_params" });
    await assert.rejects(host.effect.run({ effect: { json: new Map([["a", 1]]) } }), { message: /is a Map/ });
    await assert.rejects(start(`${dir}/none`), { code: "no_ledger" });
    await assert.rejects(start(dir, { binary: `${dir}/none` }), { code: "no_binary" });
    await assert.rejects(connect(`${dir}/none`), { code: "no_host", maybeDelivered: false });
    const sha256 = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    assert.deepEqual(bytesOf({ base64: "YWJj", sha256 }), Buffer.from("abc"));
    assert.throws(() => bytesOf({ base64: "YWJk", sha256 }), SendonceError);
  },

  async cancelled(host) {
    const controller = new globalThis.AbortController();
    const running = host.effect.run({ effect }, { signal: controller.signal });
    await held();
    controller.abort();
    assert.equal((await running).outcome, "not_sent");
    assert.equal((await host.effect.run({ effect }, { timeoutMs: 300 })).outcome, "not_sent");
  },

  async killed(host) {
    const running = host.effect.run({ effect });
    await held();
    process.kill(host.pid, "SIGKILL");
    await assert.rejects(running, { code: "connection_lost", maybeDelivered: true, retryable: false });
    await assert.rejects(host.effect.list(), { code: "no_host", maybeDelivered: false });
  },
};

const host = await start(dir);
await cases[name](host);
await host.close();
process.stdin.destroy();
