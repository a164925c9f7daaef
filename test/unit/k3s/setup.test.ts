import { once } from "node:events";
import { mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { parse } from "yaml";
import { Pool } from "../../../hub/api/contract/clusters.ts";
import { faultsOf, problemOf, unfitness } from "../../../hub/clusters/k3s/fitness.ts";
import { manifestOf, waitsFor } from "../../../hub/clusters/k3s/manifest.ts";
import { Releases } from "../../../hub/clusters/k3s/releases.ts";
import type { Member } from "../../../hub/clusters/runtime.ts";
import { readHardware } from "../../../shared/board/hardware.ts";
import { sha256 } from "../../support/node-mirror.ts";
import { scratchDir } from "../../support/scope.ts";
import { agent, CA_HASH, layoutOf, memoryOf, server } from "./members.ts";

describe("what is refused", () => {
  const pool = (controlPlane: boolean, count = 1): Pool => Pool.parse({ name: "a", count, controlPlane });

  test.each([
    [{ version: "1.34" }, "spec.version"],
    [{ version: "v1.34.3" }, "spec.version"],
    [{ nodes: [pool(true, 2)] }, "spec.nodes"],
  ])("the spec %j", (change, field) => {
    expect(faultsOf({ runtime: "k3s", nodes: [pool(true)], ...change })).toEqual([
      expect.stringContaining(`${field}: `),
    ]);
  });

  test.each([
    ["zero-w", "armv6l", false, /ARMv6/],
    ["pi3b-plus-arm64-k6.6", "aarch64", true, /1024 MB .* server needs 2048/],
    ["pi3b-plus-arm64-k6.6", "aarch64", false, /^fit$/],
    ["pi5", "aarch64", true, /^fit$/],
  ])("a %s on %s, as a server: %s", (board, kernel_architecture, isServer, reason) => {
    const hardware = { ...readHardware(`test/fixtures/boards/${board}`), kernel_architecture };
    expect(unfitness({ ...agent(1).node, hardware }, pool(isServer)) ?? "fit").toMatch(reason);
  });

  test.each([
    ["v1.33.9+k3s1", /cannot go back/],
    ["v1.36.0+k3s1", /Set spec.version to a v1.35 first/],
    ["v1.35.0+k3s1", /^none$/],
    ["v1.34.1+k3s1", /^none$/],
  ])("a move from v1.34.3 to %s", (version, problem) => {
    expect(problemOf(layoutOf([server(1)], version), memoryOf(1), server(1)) ?? "none").toMatch(problem);
  });
});

describe("the configuration", () => {
  function configOf(members: Member[], servers: number[]): unknown[] {
    return members.map((member) => {
      const [file] = manifestOf(layoutOf(members), memoryOf(...servers), member).files;
      return parse(
        file?.content.map((part) => (typeof part === "string" ? part : part.secret)).join("") ?? "",
      );
    });
  }

  test("a lone server needs no etcd, and an agent never holds the servers' token", () => {
    const [first, second] = configOf([server(1), agent(2)], [1]);
    expect(first).not.toHaveProperty("cluster-init");
    expect(second).toEqual({
      "node-name": "pi2",
      "node-ip": "127.0.0.2",
      "node-label+": ["pi-fleet/node-id=2", "pi-fleet/pool=pool"],
      server: "https://127.0.0.1:6443",
      token: `K10${CA_HASH}::node:agent-token`,
    });
  });

  test("agents wait for the first server, and everyone for the program", () => {
    const layout = layoutOf([server(1), agent(2)]);
    const founding = { ...memoryOf(), servers: [1] };
    expect(layout.members.map((member) => waitsFor(layout, founding, member))).toEqual([
      null,
      "waits for the first server",
    ]);
    expect(waitsFor(layout, { ...founding, pins: {} }, server(1))).toMatch(/k3s v1.34.3\+k3s1 for arm64/);
  });
});

describe("releases", () => {
  const version = "v1.34.3+k3s1";
  const listOf = (name: string, content: string): string =>
    `${"0".repeat(64)}  k3s-airgap-images.tar\n${sha256(Buffer.from(content))}  ${name}\n`;

  async function mirrored(files: Record<string, string>): Promise<{ releases: Releases; dir: string }> {
    vi.stubEnv("no_proxy", "*");
    const mirror = createServer(({ url = "" }, response) => {
      const content = files[url.replace("/v1.34.3%2Bk3s1/", "")];
      response.writeHead(content === undefined ? 404 : 200).end(content);
    }).listen(0, "127.0.0.1");
    onTestFinished(() => void mirror.close());
    await once(mirror, "listening");
    const dir = scratchDir();
    return {
      dir,
      releases: new Releases({ dir, mirror: `http://127.0.0.1:${(mirror.address() as AddressInfo).port}` }),
    };
  }

  test.each([
    ["arm64", "k3s-arm64"],
    ["arm", "k3s-armhf"],
    ["amd64", "k3s"],
  ] as const)("%s gets %s, checked against its own list", async (arch, name) => {
    const { releases } = await mirrored({ [name]: arch, [`sha256sum-${arch}.txt`]: listOf(name, arch) });
    await releases.download({ version, arch });
    expect(await releases.held({ version, arch })).toEqual({
      size: arch.length,
      sha256: sha256(Buffer.from(arch)),
    });
  });

  test("a program that does not match is not kept", async () => {
    const { releases, dir } = await mirrored({
      k3s: "damaged",
      "sha256sum-amd64.txt": listOf("k3s", "whole"),
    });
    await expect(releases.download({ version, arch: "amd64" })).rejects.toThrow(
      /does not match its checksum/,
    );
    expect(readdirSync(join(dir, version))).toEqual([]);
    await expect(releases.download({ version, arch: "arm" })).rejects.toThrow(/HTTP 404. Check spec.version/);
  });

  test("a hub that lacks a pinned program gets it again, and refuses another of the same version", async () => {
    const files = { k3s: "first", "sha256sum-amd64.txt": listOf("k3s", "first") };
    const { releases, dir } = await mirrored(files);
    const read = async () =>
      text(await releases.read({ version, arch: "amd64" }, sha256(Buffer.from("first")), 2));
    expect(await read()).toBe("rst");
    rmSync(join(dir, version), { recursive: true });
    Object.assign(files, { k3s: "second", "sha256sum-amd64.txt": listOf("k3s", "second") });
    await expect(read()).rejects.toThrow(/is not the program that this cluster has run/);
  });

  test("without a mirror, the operator's files count once they match", async () => {
    const dir = scratchDir();
    const releases = new Releases({ dir, mirror: null });
    const build = { version, arch: "amd64" } as const;
    await expect(releases.download(build)).rejects.toThrow(`sha256sum-amd64.txt in ${join(dir, version)}`);
    mkdirSync(join(dir, version));
    const saved = `\ufeff${listOf("k3s", "whole").replaceAll("\n", "\r\n")}`;
    writeFileSync(join(dir, version, "sha256sum-amd64.txt"), saved, "utf16le");
    writeFileSync(join(dir, version, "k3s"), "who");
    expect(await releases.held(build)).toBeNull();
    writeFileSync(join(dir, version, "k3s"), "whole");
    expect(await releases.held(build)).toMatchObject({ size: 5 });
  });
});
