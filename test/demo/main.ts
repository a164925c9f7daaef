import { relative } from "node:path";
import { aborted } from "../../shared/clock.ts";
import { withScope } from "../bench/run-scope.ts";
import { HUB_BUNDLE } from "../support/programs.ts";
import { startDemo } from "./demo.ts";

const stop = new AbortController();
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => stop.abort());

await withScope(async (scope) => {
  console.log("Starting a hub with simulated Pis, on this machine's loopback only.");
  const hub = await startDemo(scope);
  const { url } = await hub.api.data<{ url: string }>("POST", "/sign-in-links", {});
  console.log(`
Sign in (once, within an hour): ${url}

The browser warns about the hub's own certificate: go on to the page.
For another link, or any other command of the CLI:
  node ${relative(".", HUB_BUNDLE)} sign-in-link --data-dir ${hub.dataDir}
Ctrl-C ends the demo and deletes its data.`);
  await Promise.race([aborted(stop.signal), hub.process.exited]);
  if (!stop.signal.aborted) throw new Error(`The demo's hub has stopped.\n${hub.process.report()}`);
}).catch((error) => {
  // Ctrl-C reaches the hub too, which fails whatever was being set up.
  if (!stop.signal.aborted) throw error;
});
