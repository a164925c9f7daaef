import type { LazyMembership } from "../cluster/lazy-membership.ts";
import type { StorageKind } from "../probes/storage.ts";
import { createExecHandler } from "./exec.ts";
import { moveFile } from "./file.ts";
import type { CommandContext, CommandHandlers, CommandResumer, Outcome } from "./handler.ts";
import { setHostname } from "./hostname.ts";
import { managePackages } from "./package.ts";
import { reboot, shutDown } from "./power.ts";
import { createScriptHandler } from "./script.ts";
import { manageService, resumeService } from "./service.ts";
import { manageSshKeys } from "./ssh-keys.ts";
import { inSteps, type Steps, type StepsDeps } from "./steps.ts";
import { Turns } from "./turns.ts";

export interface HandlerDeps extends StepsDeps {
  serial: string | null;
  storageKind(path: string): StorageKind;
  membership: LazyMembership;
}

type Handler<Params> = (params: Params, context: CommandContext) => Promise<Outcome>;

const WILL_NOT_LAST = "This change is kept in memory only, and will not last past the next reboot.";
const MAY_NOT_LAST =
  "This node's root is kept in memory, so changes to its files will not last past the next reboot.";

export const RESUMERS: Record<string, CommandResumer> = { service: resumeService };

export function createHandlers(deps: HandlerDeps): CommandHandlers {
  const exec = createExecHandler(deps.clock, deps.environment);
  const turns = new Turns();

  /** `pathOf` gives the place that the command writes to, if any. */
  function writing<Params>(
    pathOf: (params: Params) => string | null,
    handler: Handler<Params>,
  ): Handler<Params> {
    return async (params, context) => {
      const outcome = await handler(params, context);
      const path = pathOf(params);
      const mayHaveChanged = outcome.changed ?? outcome.status === "succeeded";
      if (!mayHaveChanged || path === null || deps.storageKind(path) !== "volatile") return outcome;
      const note = outcome.changed ? WILL_NOT_LAST : MAY_NOT_LAST;
      return { ...outcome, message: `${outcome.message?.slice(0, 800) ?? ""} ${note}`.trim() };
    };
  }

  /** Commands that write to the same place also take turns. */
  function changing<Params extends { timeout_s: number }>(
    pathOf: (params: Params) => string | null,
    work: (params: Params, steps: Steps) => Promise<Outcome>,
  ): Handler<Params> {
    const inTurn = (params: Params, steps: Steps): Promise<Outcome> => {
      const path = pathOf(params);
      return path ? turns.take(path, steps.context.signal, () => work(params, steps)) : work(params, steps);
    };
    return writing(pathOf, inSteps(deps, inTurn));
  }

  return {
    exec: writing(() => "/", exec),
    script: writing(() => "/", createScriptHandler(exec)),
    file: changing(({ action, path }) => (action === "push" ? path : null), moveFile),
    package: changing(() => "/var/lib/dpkg", managePackages),
    service: changing(
      ({ action }) => (action === "enable" || action === "disable" ? "/etc/systemd" : null),
      manageService,
    ),
    hostname: changing(
      () => "/etc/hostname",
      (params, steps) => setHostname(params, steps, deps.serial),
    ),
    ssh_keys: changing(({ user }) => (user === "root" ? "/root" : `/home/${user}`), manageSshKeys),
    cluster: changing(
      () => "/var/lib/dpkg",
      ({ manifest }, steps) => deps.membership().apply(manifest, steps),
    ),
    reboot: inSteps(deps, reboot),
    shutdown: inSteps(deps, shutDown),
  };
}
