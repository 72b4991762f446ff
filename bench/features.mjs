// The JavaScript SDK as a door of features.py: calls each line's method, and answers with the time that the SDK took.
import { createInterface } from "node:readline";

import { start } from "../sdk/js/index.js";

const [binary, dir] = process.argv.slice(2);
const host = await start(dir, { binary });
for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  const began = performance.now();
  const answer = await host.call(method, params);
  console.log(JSON.stringify({ id, result: [performance.now() - began, answer] }));
}
await host.close();
