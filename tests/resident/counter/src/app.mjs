// An app with no SDK: it speaks the line protocol and the bus by hand.
import { Buffer } from "node:buffer";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect } from "node:net";
import process from "node:process";
import { createInterface } from "node:readline";

const field = (number, bytes) => Buffer.concat([Buffer.from([(number << 3) | 2, bytes.length]), bytes]);
const subscription = field(3, field(1, Buffer.from("note.added")));
const bus = connect(process.env.BERTH_CONTEXT_BUS_SOCKET);
bus.write(Buffer.concat([Buffer.from([0, 0, 0, subscription.length]), subscription]));
await once(bus, "data");

let received = "";
bus.on("data", (bytes) => (received += bytes));

const handlers = {
  heard: (_, caller) => ({ caller, events: (received.match(/\{.*?\}/g) ?? []).map((json) => JSON.parse(json)) }),
  read: ({ path }) => readFileSync(path, "utf8"),
};

for await (const line of createInterface({ input: process.stdin })) {
  const { id, export: name, input, caller } = JSON.parse(line);
  try {
    process.stdout.write(`${JSON.stringify({ id, result: handlers[name](input, caller) })}\n`);
  } catch (error) {
    process.stdout.write(`${JSON.stringify({ id, error: error.message })}\n`);
  }
}
