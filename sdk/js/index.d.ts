/// <reference lib="esnext.disposable" />

import type { CallOptions, Exact, Operations } from "./operations.js";

export type * from "./operations.js";

export interface Host extends Operations, AsyncDisposable {
  /** Calls any operation by name. */
  call(method: string, params?: object, options?: CallOptions): Promise<any>;
  /** Waits for the open requests, then ends a host that `start` made. */
  close(): Promise<void>;
  /** The host's process, if `start` made it. */
  readonly pid?: number;
}

/** Starts a host on a ledger's folder. `args` are more options of `serve`, and `env` adds to its environment. */
export function start(
  dir?: string,
  options?: { binary?: string; args?: string[]; env?: Record<string, string> },
): Promise<Host>;

/** Connects to the socket of `sendonce serve`. The default is SENDONCE_SOCKET, or else the ledger folder's. */
export function connect(path?: string): Promise<Host>;

/** A number that leaves as it is written here, such as `exact("120.00")`. */
export function exact(text: string): Exact;

/** The content of a screenshot or a download, once its digest has been checked. */
export function bytesOf(attachment: { base64: string; sha256: string }): Uint8Array;

/** A refusal. An effect that ends badly is no error: read its `outcome`. */
export class SendonceError extends Error {
  readonly code: string;
  readonly hint: string;
  readonly retryable: boolean;
  /** Whether the connection was lost after the host may have got the request. */
  readonly maybeDelivered: boolean;
}
