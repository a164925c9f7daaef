import type { Jobs } from "../../jobs/jobs.ts";
import { jobRoutes } from "../contract/jobs.ts";
import type { Api } from "../server.ts";

// Long enough for agents that are online to stop, so that the answer usually shows the job's end.
const CANCEL_WAIT_MS = 2000;

export function addJobRoutes(api: Api, jobs: Jobs): void {
  api.handle(jobRoutes.list, ({ actor, query }) => jobs.list(actor, query));
  api.handle(jobRoutes.create, async ({ actor, body }) => ({ data: await jobs.create(actor, body) }));
  api.handle(jobRoutes.get, async ({ actor, params, query }) => {
    await jobs.waitForEnd(params.id, query.wait_s * 1000);
    return { data: jobs.get(actor, params.id) };
  });
  api.handle(jobRoutes.cancel, async ({ actor, params }) => {
    await jobs.cancel(actor, params.id);
    await jobs.waitForEnd(params.id, CANCEL_WAIT_MS);
    return { data: jobs.get(actor, params.id) };
  });
  api.handle(jobRoutes.results, ({ actor, params, query }) => jobs.results(actor, params.id, query));
  api.handle(jobRoutes.output, ({ params }) => jobs.output(params.id, params.node, params.channel));
}
