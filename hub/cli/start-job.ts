import type { Command } from "commander";
import { systemClock } from "../../../shared/clock.ts";
import { UsageError } from "../../../shared/errors.ts";
import { counted } from "../../../shared/text.ts";
import type { Job, JobResult, Rollout, Targets } from "../../api/contract/jobs.ts";
import { atLeast, seconds, several } from "../arguments.ts";
import { type HubClient, Refused } from "../client/hub-client.ts";
import { defineCommand, type Invocation, withHub } from "../define.ts";
import { findClusterId, findNodes } from "../find-nodes.ts";
import { CANCEL_WAIT_S, followJob } from "../follow-job.ts";
import { countsOf, hasEnded, isUnfinished, printResult } from "../job-report.ts";
import { moment, someNames } from "../terminal/format.ts";
import { interruptible } from "../terminal/interrupt.ts";
import type { Output } from "../terminal/output.ts";

interface Options {
  tag?: string[];
  cluster?: string;
  all?: boolean;
  argv?: boolean;
  timeout?: number;
  expires?: number;
  batchSize?: number;
  maxFailures?: number;
  canary?: boolean;
  wait: boolean;
  waitOffline?: boolean;
}

export function addRun(program: Command): void {
  defineCommand(program, {
    usage: "run [NODE...]",
    summary: "Run a command on nodes, and print what each answers",
    examples: [
      "run porch -- uptime",
      "run porch shed -- 'df -h | grep mmcblk'",
      "run --tag garden --argv -- touch 'a name with spaces'",
      "run --all --canary --batch-size 5 --max-failures 0 --timeout 30m -- apt-get -y upgrade",
    ],
  })
    .usage("[options] [NODE...] -- COMMAND...")
    .option("--tag <TAG>", "nodes with this tag (repeat it for any of several)", several)
    .option("--cluster <CLUSTER>", "the nodes of this cluster")
    .option("--all", "every approved node with an agent")
    .option("--argv", "run the words as they are, without a shell")
    .option("--timeout <TIME>", "stop the command after so long (default: 10m)", seconds)
    .option("--expires <TIME>", "how long a node that has not started may wait (default: 7d)", seconds)
    .option("--batch-size <N>", "run on so many at a time (default: all)", atLeast(1))
    .option("--max-failures <N>", "halt when more than so many have failed", atLeast(0))
    .option("--canary", "run on one node first, and halt if it fails")
    .option("--no-wait", "print the job's id and return")
    .option("--wait-offline", "keep waiting for nodes that are offline")
    .action(withHub(run));
}

async function run(invocation: Invocation<Options>): Promise<void> {
  const { hub, out, options, args } = invocation;
  // Commander drops the `--`, so only the raw arguments tell where the names end.
  const separator = process.argv.indexOf("--");
  const words = separator < 0 ? [] : process.argv.slice(separator + 1);
  if (words.length === 0)
    throw new UsageError(
      'The command is missing. Put it after "--", as in: pi-controller run porch -- uptime',
    );
  const names = args.slice(0, -words.length);
  const body = {
    kind: "exec" as const,
    targets: await targetsOf(hub, names, options),
    params: { ...(options.argv ? { argv: words } : { shell: words.join(" ") }), timeout_s: options.timeout },
    rollout: rolloutOf(options),
    expires_in_s: options.expires,
  };
  const isOneNamedNode = names.length === 1 && !options.tag && !options.cluster;

  await interruptible(async (interrupt) => {
    const job = await hub.call("POST /jobs", { body });
    if (options.wait || interrupt.aborted) return watch(invocation, job, isOneNamedNode, interrupt);
    out.result(job, () => {
      out.line(String(job.id));
      out.note(`Started on ${counted(job.target_count, "Pi")}. See "pi-controller jobs show ${job.id}".`);
    });
  });
}

async function targetsOf(hub: HubClient, names: string[], { tag, cluster, all }: Options): Promise<Targets> {
  const isChosen = names.length > 0 || tag !== undefined || cluster !== undefined;
  if (all && isChosen)
    throw new UsageError("--all means every node. Drop it, or drop the names, --tag and --cluster.");
  if (all) return { all };
  if (!isChosen)
    throw new UsageError('Say where to run it: name nodes before "--", or give --tag, --cluster or --all.');
  const nodes = await findNodes(hub, names);
  for (const { name, approved, key_fingerprint } of nodes) {
    if (!key_fingerprint)
      throw new UsageError(`${name} has no agent to run a command. Start pi-agent there.`);
    if (!approved)
      throw new UsageError(`${name} waits for approval. Let it in with "pi-controller approve".`);
  }
  const ids = nodes.length > 0 ? nodes.map(({ id }) => id) : undefined;
  return { ids, tags: tag, cluster_id: await findClusterId(hub, cluster) };
}

function rolloutOf({ batchSize, maxFailures, canary }: Options): Rollout | undefined {
  const rollout = { batch_size: batchSize, max_failures: maxFailures, canary };
  return Object.values(rollout).some((value) => value !== undefined) ? rollout : undefined;
}

async function watch(
  { hub, out, options }: Invocation<Options>,
  started: Job,
  isBare: boolean,
  interrupt: AbortSignal,
): Promise<void> {
  const params = { id: started.id };
  const printed = new Set<number>();
  function onResults(results: JobResult[]): void {
    for (const result of results) {
      if (out.wantsJson || isUnfinished(result) || printed.has(result.id)) continue;
      printed.add(result.id);
      printResult(out, started.id, result, isBare ? "bare" : "labelled");
    }
  }

  if (!isBare) out.note(`Job ${started.id} runs on ${counted(started.target_count, "Pi")}.`);
  const waitForOffline = options.waitOffline === true;
  let job = await followJob({ hub, out, clock: systemClock, waitForOffline, onResults }, started, interrupt);
  if (interrupt.aborted && !hasEnded(job)) {
    out.note(`Cancelling job ${job.id}.`);
    await hub.call("POST /jobs/:id/cancel", { params }).catch((error) => {
      const endedMeanwhile = error instanceof Refused && error.status === 409;
      if (!endedMeanwhile) throw error;
    });
    job = await hub.call("GET /jobs/:id", { params, query: { wait_s: CANCEL_WAIT_S } });
  }
  const results = await hub.list("GET /jobs/:id/results", { params });
  onResults(results);
  out.result({ ...job, results }, () => {
    if (!isBare) out.note(`Job ${job.id}${hasEnded(job) ? ` ${job.status}` : ""}: ${countsOf(job)}.`);
  });
  if (!interrupt.aborted && !hasEnded(job)) explainLeftovers(out, job, results);
  const isFine = ({ status }: JobResult): boolean => status === "succeeded" || status === "queued";
  if (interrupt.aborted || !results.every(isFine)) process.exitCode = 1;
}

function explainLeftovers(out: Output, job: Job, results: JobResult[]): void {
  const running = results.filter(({ status }) => status === "running");
  const queued = results.filter(({ status }) => status === "queued");
  if (running.length > 0)
    out.note(`Went offline while running, so the outcome is unknown: ${someNames(running)}.`, "bad");
  if (queued.length > 0) {
    const state = running.length > 0 ? "Still queued" : "Offline, and still queued";
    out.note(`${state} until ${moment(job.expires_at)}: ${someNames(queued)}.`, "warning");
  }
  out.note(
    `See "pi-controller jobs show ${job.id}" later, or stop it with "pi-controller jobs cancel ${job.id}".`,
  );
}
