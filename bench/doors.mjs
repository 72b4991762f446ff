// The JavaScript SDK's part of doors.py: prints the milliseconds of each observation and each act.
import { start } from "../sdk/js/index.js";

const { binary, dir, url, steps, rounds } = JSON.parse(process.argv[2]);
const host = await start(dir, { binary });
const { surface } = await host.surface.open({ url });

/** @param {() => Promise<unknown>} work */
async function times(work) {
  const all = [];
  for (let round = 0; round < rounds; round++) {
    const began = performance.now();
    await work();
    all.push(performance.now() - began);
  }
  return all;
}

const observe = await times(() => host.surface.observe({ surface }));
const act = await times(() => host.surface.act({ surface, steps }));
const { text } = await host.surface.observe({ surface });
console.log(JSON.stringify({ observe, act, text }));
await host.close();
