import { randomBytes } from "node:crypto";
import { readHardware } from "../shared/board/hardware.ts";
import type { Clock } from "../shared/clock.ts";
import { messageOf, UsageError } from "../shared/errors.ts";
import type { Hardware } from "../shared/hardware.ts";
import type { Logger } from "../shared/log.ts";
import { nodeInfo } from "../shared/node-info.ts";
import { VERSION } from "../shared/version.ts";
import { DiskJournal } from "./commands/disk-journal.ts";
import { createExecHandler } from "./commands/exec.ts";
import { CommandRunner } from "./commands/runner.ts";
import { journalDirectories } from "./data-dir.ts";
import { Identity, newIdentityRecord } from "./identity/identity.ts";
import { IdentityFile, type IdentityRecord } from "./identity/identity-file.ts";
import { readTokenFile } from "./identity/join-token.ts";
import { startInfoServer } from "./info-server.ts";
import { stayConnected } from "./link/stay-connected.ts";
import { LocalMachine } from "./local-machine.ts";
import { readBootId } from "./probes/boot-id.ts";
import { storageKind } from "./probes/storage.ts";
import type { AgentSettings } from "./settings.ts";

export interface AgentDeps {
  settings: AgentSettings;
  environment: NodeJS.ProcessEnv;
  inventoryBundle: string;
  clock: Clock;
  log: Logger;
}

/** The composition root. Runs until the signal aborts. A bad setting throws before anything is written. */
export async function runAgent(deps: AgentDeps, signal: AbortSignal): Promise<void> {
  const { settings, environment, inventoryBundle, clock, log } = deps;
  const { values, sources } = settings;
  const { data_dir: dataDir, controller_url: hubUrls, sysroot } = values;

  const file = new IdentityFile(dataDir, log);
  const stored = await file.load();
  const token = values.token_file
    ? await readTokenFile(values.token_file, stored?.enrolled === true)
    : values.token;
  if (hubUrls.length === 0 && !stored?.member_urls.length) {
    throw new UsageError("No hub is known. Name one with --controller-url https://HUB:8080.");
  }

  const hardware = readHardware(sysroot);
  let identity: Identity | undefined;
  const infoServer = await startInfoServer({
    host: values.host,
    port: values.port,
    portIsDefault: !sources.port,
    info: (agentPort) =>
      identity ? nodeInfo({ type: "agent", nodeId: identity.nodeId, hardware, agentPort }) : null,
    log,
  });

  try {
    const record = stored ?? (await createIdentity(file, hardware, dataDir));
    const durable = storageKind(dataDir) === "durable";
    const save = (changed: IdentityRecord): Promise<void> => file.save(changed);
    identity = new Identity(record, { save, durable, board: hardware, nodeId: values.node_id, log });
    await identity.bindToBoard();
    if (token) await identity.pinFromToken(token.fleetFingerprint);

    const bootId = readBootId();
    const name = sources.name ? values.name : null;
    const agentPort = infoServer.port;
    const machine = new LocalMachine({
      name,
      agentPort,
      hardware,
      bootId,
      sysroot,
      dataDir,
      inventoryBundle,
      clock,
    });
    const commands = new CommandRunner({
      handlers: { exec: createExecHandler(clock, environment) },
      journal: new DiskJournal({ directories: journalDirectories(dataDir, environment), durable, bootId }),
      clock,
      log,
    });

    log.info("The agent has started", {
      version: VERSION,
      node_id: identity.nodeId,
      port: agentPort,
      agent_fingerprint: identity.fingerprint,
      hub_fingerprint: identity.pin ?? undefined,
    });
    for (const { code, message } of machine.facts().warnings) log.warn(message, { code });

    const instanceId = randomBytes(16).toString("hex");
    const link = { hubUrls, token, instanceId, identity, machine, commands, clock, random: Math.random, log };
    await Promise.all([stayConnected(link, signal), machine.watch(signal)]);
    await commands.stop();
    log.info("The agent has stopped");
  } finally {
    infoServer.close();
  }
}

/** A key that was never saved would enrol one more node at each start. */
async function createIdentity(
  file: IdentityFile,
  hardware: Hardware,
  dataDir: string,
): Promise<IdentityRecord> {
  const record = newIdentityRecord(hardware);
  await file.save(record).catch((error) => {
    throw new UsageError(
      `Cannot save this agent's key in ${dataDir}: ${messageOf(error)}. The first start needs a writable --data-dir; afterwards it may be read-only.`,
    );
  });
  return record;
}
