import { execFile } from "node:child_process";
import { readFile } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import { createSecureContext, type SecureContext } from "node:tls";
import { promisify } from "node:util";
import * as z from "zod";
import { decodeText } from "../../../shared/decode-text.ts";
import { codeOf } from "../../../shared/errors.ts";
import { type Exec, type Kubeconfig, KubeconfigError, parseKubeconfig, selfContained } from "./kubeconfig.ts";

const PLUGIN_PATIENCE_MS = 30_000;

/** Where an API server is, and how to prove ourselves to it. */
export interface Access {
  server: URL;
  tls: { secureContext: SecureContext; rejectUnauthorized: boolean; servername?: string };
  headers: Record<string, string | string[]>;
}

interface Material {
  ca: string | undefined;
  cert: string | undefined;
  key: string | undefined;
  token: string | undefined;
}

/** For text from the API or from a Pi. Nothing on this path can run a program or open a file. */
export function accessFromText(text: string): Access {
  const kubeconfig = selfContained(parseKubeconfig(text));
  return accessOf(kubeconfig, embedded(kubeconfig));
}

/** For a file that the hub's own settings name. It is read anew each time, so rotated credentials are seen. */
export async function accessFromFile(path: string, signal: AbortSignal): Promise<Access> {
  const kubeconfig = parseKubeconfig(await readText(path, "cannot be read"));
  const { cluster, user } = kubeconfig;
  const dir = dirname(path);
  const named = async (key: string, file: string | null | undefined): Promise<string | undefined> =>
    file ? readText(resolve(dir, file), `has a ${key} that cannot be read`) : undefined;
  const inline = embedded(kubeconfig);
  const ca = inline.ca ?? (await named("certificate-authority", cluster["certificate-authority"]));
  const issued = user.exec ? await runPlugin(user.exec, { dir, server: cluster.server, ca }, signal) : {};
  return accessOf(kubeconfig, {
    ca,
    cert:
      issued.clientCertificateData ??
      inline.cert ??
      (await named("client-certificate", user["client-certificate"])),
    key: issued.clientKeyData ?? inline.key ?? (await named("client-key", user["client-key"])),
    token: issued.token ?? (await named("tokenFile", user.tokenFile)) ?? inline.token,
  });
}

function embedded({ cluster, user }: Kubeconfig): Material {
  const decoded = (data: string | null | undefined): string | undefined =>
    data ? Buffer.from(data, "base64").toString() : undefined;
  return {
    ca: decoded(cluster["certificate-authority-data"]),
    cert: decoded(user["client-certificate-data"]),
    key: decoded(user["client-key-data"]),
    token: user.token || undefined,
  };
}

function accessOf({ cluster, user }: Kubeconfig, material: Material): Access {
  const server = new URL(cluster.server);
  const headers: Access["headers"] = {};
  if (material.token) headers.authorization = `Bearer ${material.token.trim()}`;
  else if (user.username)
    headers.authorization = `Basic ${Buffer.from(`${user.username}:${user.password ?? ""}`).toString("base64")}`;
  if (user.as) headers["impersonate-user"] = user.as;
  if (user["as-groups"]) headers["impersonate-group"] = user["as-groups"];
  if (
    Object.values(headers)
      .flat()
      .some((value) => /[^ -~]/.test(value))
  )
    throw new KubeconfigError(
      "has a token or a name with a line break or a special character in it. Copy it again.",
    );
  const servername = cluster["tls-server-name"];
  const rejectUnauthorized = !cluster["insecure-skip-tls-verify"];
  const tls = { secureContext: contextOf(material), rejectUnauthorized, ...(servername && { servername }) };
  // As with kubectl, credentials never travel in the clear.
  return { server, tls, headers: server.protocol === "https:" ? headers : {} };
}

function contextOf({ ca, cert, key }: Material): SecureContext {
  if (ca !== undefined && !ca.includes("-----BEGIN CERTIFICATE-----"))
    throw new KubeconfigError("has a certificate authority that is not a PEM certificate. Copy it again.");
  if ((cert === undefined) !== (key === undefined))
    throw new KubeconfigError("has only one of a client certificate and its key. Give both.");
  try {
    return createSecureContext({ ca, cert, key });
  } catch {
    throw new KubeconfigError(
      "has a client certificate and key that are damaged or do not match. Copy them again.",
    );
  }
}

async function readText(path: string, fault: string): Promise<string> {
  const bytes = await readFile(path).catch((error: unknown) => {
    throw new KubeconfigError(`${fault} (${codeOf(error)}). Check that the hub's user may read it.`);
  });
  return decodeText(bytes).text;
}

const Issued = z
  .object({ token: z.string(), clientCertificateData: z.string(), clientKeyData: z.string() })
  .partial();

/** A credential plugin, such as `aws eks get-token`. What it prints is never shown: it may be the secret. */
async function runPlugin(
  { apiVersion, command, args, env, provideClusterInfo }: Exec,
  { dir, server, ca }: { dir: string; server: string; ca: string | undefined },
  signal: AbortSignal,
): Promise<z.infer<typeof Issued>> {
  const cluster = { server, "certificate-authority-data": ca && Buffer.from(ca).toString("base64") };
  const spec = { interactive: false, ...(provideClusterInfo && { cluster }) };
  const environment = {
    ...process.env,
    ...Object.fromEntries((env ?? []).map(({ name, value }) => [name, value])),
    KUBERNETES_EXEC_INFO: JSON.stringify({ apiVersion, kind: "ExecCredential", spec }),
  };
  const program = command.includes("/") ? resolve(dir, command) : command;
  const options = { env: environment, signal, timeout: PLUGIN_PATIENCE_MS, killSignal: "SIGKILL" } as const;
  try {
    const running = promisify(execFile)(program, args ?? [], options);
    running.child.stdin?.end();
    return z.object({ status: Issued }).parse(JSON.parse((await running).stdout)).status;
  } catch (error) {
    const fault = codeOf(error) === "ENOENT" ? "is not installed" : "gave no credential";
    throw new KubeconfigError(`has an exec program that ${fault}. Try kubectl with it, as the hub's user.`);
  }
}
