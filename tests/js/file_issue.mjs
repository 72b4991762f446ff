// Logs in to Gitea, files an issue, and waits for its grant.
import process from "node:process";
import { bytesOf, start } from "sendonce";

const { url, login, filing } = JSON.parse(process.argv[2]);
const host = await start(process.env.SENDONCE_DIR);
const { surface } = await host.surface.open({ url });
await host.surface.act({ surface, ...login });
const { attachments } = await host.surface.observe({ surface, screenshot: true });
const { id } = await host.surface.act({ surface, ...filing });
const { outcome } = await host.effect.commit({ id, wait_ms: 90_000 });
process.stdout.write(`${bytesOf(attachments[0]).subarray(1, 4)} ${outcome}`);
await host.close();
