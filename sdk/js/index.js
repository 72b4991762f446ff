// A client for sendonce. Each operation is a method: `await host.effect.run({ effect })`.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { open } from "node:fs/promises";
import { createConnection } from "node:net";

import { Connection, PATIENCE_MS } from "./connection.js";
import { SendonceError, noHost } from "./values.js";

export { SendonceError, bytesOf, exact } from "./values.js";

/** Linux's flag to open a path without reading it, which Node does not name. */
const O_PATH = 0o10000000;

/**
 * @param {string} [dir]
 * @param {{binary?: string, args?: string[], env?: Record<string, string>}} [options]
 */
export async function start(dir, { binary, args = [], env: more } = {}) {
  const env = { ...process.env, ...more };
  const argv = ["serve", "--stdio", "--json", ...args];
  if (dir !== undefined) {
    argv.push(`--dir=${dir}`);
    delete env.SENDONCE_SOCKET;
  }
  // Detached, so that Ctrl-C reaches only this program. The host ends with its input.
  const child = spawn(binary || env.SENDONCE || "sendonce", argv, {
    env,
    detached: true,
    stdio: ["pipe", "pipe", "inherit"],
  });
  await once(child, "spawn").catch((why) => {
    const hint = "Put it on PATH, or name it with SENDONCE or `binary`.";
    throw new SendonceError({ code: "no_binary", message: `sendonce cannot be started: ${why.message}`, hint });
  });
  const exited = once(child, "exit");
  const connection = new Connection(child.stdout, child.stdin);
  const close = async () => {
    await connection.close();
    const timer = setTimeout(() => child.kill("SIGKILL"), 2 * PATIENCE_MS);
    await exited;
    clearTimeout(timer);
  };
  await connection.call("cancel", { id: 0 }, { timeoutMs: 0 }).catch(async () => {
    await close();
    throw connection.farewell ?? noHost(`sendonce exited with ${child.exitCode ?? child.signalCode}`);
  });
  return host(connection, close, child.pid);
}

/** @param {string} [path] */
export async function connect(path) {
  path ||= process.env.SENDONCE_SOCKET || `${process.env.SENDONCE_DIR ?? ".sendonce"}/host.sock`;
  let short;
  try {
    // A socket's address holds only 107 bytes.
    short = await open(path, O_PATH);
    const socket = createConnection(`/proc/self/fd/${short.fd}`);
    await once(socket, "connect");
    const connection = new Connection(socket, socket);
    return host(connection, () => connection.close());
  } catch (why) {
    throw noHost(`${path}: ${/** @type {NodeJS.ErrnoException} */ (why).code}`);
  } finally {
    await short?.close();
  }
}

/**
 * @param {Connection} connection
 * @param {() => Promise<void>} close
 * @param {number} [pid]
 */
function host(connection, close, pid) {
  const call = connection.call.bind(connection);
  return anyName({ call, close, pid, [Symbol.asyncDispose]: close }, (family) =>
    anyName({}, (name) => call.bind(null, `${family}.${name}`)),
  );
}

/**
 * Makes any name a member, so an operation that is newer than this package works too.
 * @param {object} own
 * @param {(name: string) => unknown} make
 */
function anyName(own, make) {
  // `await` and `JSON.stringify` look for these two.
  const isOwn = (/** @type {string} */ name) => name in own || name === "then" || name === "toJSON";
  return new Proxy(own, { get: (_, name) => (typeof name === "symbol" || isOwn(name) ? Reflect.get(own, name) : make(name)) });
}
