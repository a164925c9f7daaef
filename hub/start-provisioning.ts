import type { Logger } from "../shared/log.ts";
import type { Router } from "./api/handler.ts";
import { addRuntimeRoutes } from "./api/routes/runtimes.ts";
import type { Auth } from "./auth/auth.ts";
import { dataPaths } from "./data-dir.ts";
import { ProgramArchives } from "./provisioning/program-archives.ts";
import { Runtimes } from "./provisioning/runtimes.ts";
import type { ServerSettings } from "./settings.ts";
import type { Store } from "./store/store.ts";

interface ProvisioningDeps {
  settings: ServerSettings;
  distDir: string;
  api: Router;
  store: Store;
  auth: Auth;
  log: Logger;
}

export interface Provisioning {
  archives: ProgramArchives;
  runtimes: Runtimes;
}

/** Wires up what the hub gives to Pis, and its routes. */
export function assembleProvisioning(deps: ProvisioningDeps): Provisioning {
  const { settings, distDir, api, store, auth, log } = deps;
  const paths = dataPaths(settings.data_dir);
  const archives = new ProgramArchives({ distDir, paths });
  const mirror = settings.node_mirror === "none" ? null : settings.node_mirror;
  const runtimes = new Runtimes({ paths, mirror, release: settings.node_release, log });
  addRuntimeRoutes(api, { store, audit: auth.audit, runtimes, archives });
  return { archives, runtimes };
}
