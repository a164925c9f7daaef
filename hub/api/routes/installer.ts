import { type ManifestDeps, signedManifest } from "../../provisioning/install-manifest.ts";
import { installerScript } from "../../provisioning/installer-script.ts";
import { installerRoutes } from "../contract/installer.ts";
import type { Router } from "../handler.ts";

export function addInstallerRoutes(api: Router, deps: ManifestDeps): void {
  api.handle(installerRoutes.script, installerScript);
  api.handle(installerRoutes.manifest, ({ query }) => signedManifest(deps, query));
}
