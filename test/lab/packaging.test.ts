import { spawnSync } from "node:child_process";
import { cpSync, existsSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { Child, mustRun } from "../support/child.ts";
import { HubClient } from "../support/hub-client.ts";
import { CHECKOUT, enrolAgent, readRunningFile } from "../support/programs.ts";
import { scratchDir, suiteScope } from "../support/scope.ts";
import { expectToObey, hubAndPorch } from "./harness/fleet.ts";
import { Lab } from "./harness/lab.ts";
import { namespaces, program, type Requirement, requires } from "./harness/requires.ts";

const INSTALL_PATIENCE_MS = 400_000;
const NPM_ENV = { npm_config_prefer_offline: "true", npm_config_audit: "false", npm_config_fund: "false" };
vi.setConfig({ testTimeout: INSTALL_PATIENCE_MS });

const registry: Requirement = () => {
  const { status } = spawnSync("npm", ["view", "libsql", "version", "--prefer-offline", "--fetch-retries=0"]);
  return status === 0 ? null : "needs the npm registry";
};
const gitCheckout: Requirement = () => (existsSync(join(CHECKOUT, ".git")) ? null : "needs a git checkout");

requires(namespaces, program("git"), gitCheckout, registry);
const scope = suiteScope();
let published: Promise<{ repository: string; tarball: string }> | undefined;

/** The working tree as a repository and as a tarball. Other tests are using our dist/, so a copy is built. */
async function publish(): Promise<{ repository: string; tarball: string }> {
  const repository = scratchDir(scope);
  const listing = await mustRun(["git", "ls-files", "-zco", "--exclude-standard"], { cwd: CHECKOUT, scope });
  for (const file of listing.split("\0").filter((name) => name && existsSync(join(CHECKOUT, name)))) {
    cpSync(join(CHECKOUT, file), join(repository, file));
  }
  const commit =
    "git init -q && git add -A && git -c user.name=test -c user.email=test@example.invalid commit -qm test --no-gpg-sign";
  await mustRun(["sh", "-c", commit], { cwd: repository, scope });

  const destination = scratchDir(scope);
  await mustRun(["npm", "pack", "--pack-destination", destination], { cwd: repository, env: NPM_ENV, scope });
  return { repository, tarball: join(destination, String(readdirSync(destination)[0])) };
}

/** Installs as a user would, and returns the directory with the two bins. */
async function install(spec: string, where: "locally" | "globally"): Promise<string> {
  const cwd = scratchDir();
  if (where === "globally") {
    await mustRun(["npm", "install", "--global", "--prefix", cwd, spec], { cwd, env: NPM_ENV });
    return join(cwd, "bin");
  }
  writeFileSync(join(cwd, "package.json"), "{}");
  await mustRun(["npm", "install", spec], { cwd, env: NPM_ENV });
  return join(cwd, "node_modules/.bin");
}

test.each([
  ["the tarball", "locally"],
  ["the tarball", "globally"],
  ["a git URL", "locally"],
  ["a git URL", "globally"],
] as const)("installed from %s %s, both bins run the main job", async (source, where) => {
  published ??= publish();
  const { repository, tarball } = await published;
  const bin = await install(source === "a git URL" ? `git+file://${repository}` : tarball, where);

  const { hub, porch } = await hubAndPorch({ command: [join(bin, "pi-controller")], cwd: "/" });
  await enrolAgent(hub, { on: porch, command: [join(bin, "pi-agent")], cwd: "/" });
  await expectToObey(hub.api, porch);

  // These two come from files that lie beside the bins.
  await hub.api.waitForNode("porch", { inventory: { disks: expect.any(Array) } });
  expect(await hub.api.fetch("GET", "/")).toMatchObject({
    status: 200,
    text: expect.stringContaining("<script"),
  });
  expect(await hub.cli("nodes")).toMatchObject({ code: 0, stdout: expect.stringContaining("porch") });
});

test("npm start on a fresh clone prints a link, and lists one controller whose agent runs a command", async () => {
  published ??= publish();
  const clone = scratchDir();
  await mustRun(["git", "clone", "-q", (await published).repository, clone]);
  const laptop = await (await Lab.create()).addHost("laptop");
  const dataDir = scratchDir();

  // The host has no route out, so it installs from npm's cache, which making the tarball has filled.
  const env = { ...NPM_ENV, npm_config_offline: "true", PI_CONTROLLER_DATA_DIR: dataDir };
  const npm = new Child(["npm", "start"], { on: laptop, cwd: clone, env });
  const findLink = (): string | undefined => npm.stdout.match(/https:\/\/\S+\/sign-in\/\S+(?=\s)/)?.[0];
  const link = new URL(await npm.waitUntil("a sign-in link", findLink, INSTALL_PATIENCE_MS));
  await npm.waitUntil("the hub to serve", () => readRunningFile(dataDir));

  const api = HubClient.forDataDir(dataDir, { url: `https://${laptop.address}:${link.port}`, from: laptop });
  const signedIn = await api.with({ token: undefined }).fetch("GET", link.pathname);
  expect(signedIn).toMatchObject({
    status: 303,
    headers: { location: "/", "set-cookie": [expect.any(String)] },
  });
  await api.waitForNode("laptop", { connected: true });
  expect(await api.nodes()).toMatchObject([{ name: "laptop", node_type: "controller", status: "ready" }]);
  await expectToObey(api, laptop);

  await npm.stop();
  expect(readRunningFile(dataDir)).toBeNull();
});
