import * as z from "zod";
import { parseBoundedYaml, TOO_INTRICATE } from "../../../shared/bounded-yaml.ts";

const text = z.string().nullish();

const ClusterEntry = z.object({
  server: z.string(),
  "certificate-authority": text,
  "certificate-authority-data": text,
  "insecure-skip-tls-verify": z.boolean().nullish(),
  "tls-server-name": text,
  "proxy-url": text,
});

const Exec = z.object({
  apiVersion: z.string(),
  command: z.string(),
  args: z.array(z.string()).nullish(),
  env: z.array(z.object({ name: z.string(), value: z.string() })).nullish(),
  provideClusterInfo: z.boolean().nullish(),
});
export type Exec = z.infer<typeof Exec>;

const UserEntry = z.object({
  token: text,
  tokenFile: text,
  username: text,
  password: text,
  "client-certificate": text,
  "client-certificate-data": text,
  "client-key": text,
  "client-key-data": text,
  exec: Exec.nullish(),
  "auth-provider": z.unknown().optional(),
  as: text,
  "as-groups": z.array(z.string()).nullish(),
});

const Document = z.object({
  "current-context": text,
  contexts: z.array(z.object({ name: z.string(), context: z.object({ cluster: z.string(), user: text }) })),
  clusters: z.array(z.object({ name: z.string(), cluster: ClusterEntry })),
  users: z.array(z.object({ name: z.string(), user: UserEntry.nullish() })).nullish(),
});

/** What a kubeconfig's current context names. Its other entries are never looked at again. */
export interface Kubeconfig {
  cluster: z.infer<typeof ClusterEntry>;
  user: z.infer<typeof UserEntry>;
}

/** Its message follows the words "the kubeconfig", and quotes nothing from it: any line may hold a secret. */
export class KubeconfigError extends Error {}

export function parseKubeconfig(source: string): Kubeconfig {
  const parsed = Document.safeParse(readYaml(source));
  if (!parsed.success) {
    const place = parsed.error.issues[0]?.path.join(".");
    const fault = place ? `has no valid ${place}` : "is not a YAML mapping";
    throw new KubeconfigError(`${fault}. Give the text that \`${FLATTEN}\` prints.`);
  }
  const { contexts, clusters, users, "current-context": current } = parsed.data;
  const isChosen = ({ name }: { name: string }): boolean =>
    current ? name === current : contexts.length === 1;
  const context = contexts.find(isChosen)?.context;
  if (!context)
    throw new KubeconfigError(
      "has no current-context among its contexts. Choose one with `kubectl config use-context`.",
    );
  const cluster = clusters.find(({ name }) => name === context.cluster)?.cluster;
  const user = users?.find(({ name }) => name === context.user);
  if (!cluster || (context.user && !user))
    throw new KubeconfigError(
      `lacks the ${cluster ? "user" : "cluster"} that its current context names. Add it.`,
    );
  return supported({ cluster, user: user?.user ?? {} });
}

const FLATTEN = "kubectl config view --minify --flatten";

/** A kubeconfig from outside the hub's own settings may not make it run a program or read a file. */
export function selfContained(kubeconfig: Kubeconfig): Kubeconfig {
  const { cluster, user } = kubeconfig;
  const otherwise = "or name the file in the hub's --kubeconfig setting";
  if (user.exec)
    throw new KubeconfigError(
      `has exec, which would run a program on the hub. Use a service account's token, ${otherwise}.`,
    );
  const files = {
    "certificate-authority": cluster["certificate-authority"],
    "client-certificate": user["client-certificate"],
    "client-key": user["client-key"],
    tokenFile: user.tokenFile,
  };
  const [key] = Object.entries(files).find(([, path]) => path) ?? [];
  if (key)
    throw new KubeconfigError(
      `has ${key}, which would read a file on the hub. Put its content in the text (\`${FLATTEN}\`), ${otherwise}.`,
    );
  return kubeconfig;
}

function supported(kubeconfig: Kubeconfig): Kubeconfig {
  const { cluster, user } = kubeconfig;
  const url = URL.canParse(cluster.server) ? new URL(cluster.server) : null;
  if (!url || !/^https?:$/.test(url.protocol) || url.username || url.password || url.search || url.hash)
    throw new KubeconfigError("has a server that is not a plain URL. Write it like https://10.0.0.5:6443.");
  if (cluster["proxy-url"])
    throw new KubeconfigError(
      "has proxy-url, but the hub connects directly. Give a server that it can reach.",
    );
  if (user["auth-provider"])
    throw new KubeconfigError("has auth-provider, which is not supported. Use a service account's token.");
  return kubeconfig;
}

function readYaml(source: string): unknown {
  const parsed = parseBoundedYaml(source.replace(/^\uFEFF/, ""));
  if (!parsed) throw new KubeconfigError(`${TOO_INTRICATE}. Give the text that \`${FLATTEN}\` prints.`);
  const { document, faultyLine } = parsed;
  if (faultyLine !== null)
    throw new KubeconfigError(
      `is not valid YAML at line ${faultyLine}. Copy it again, whole, without tabs, no-break spaces or a code fence.`,
    );
  try {
    return document.toJS();
  } catch {
    throw new KubeconfigError(
      `has YAML aliases that cannot be resolved. Give the text that \`${FLATTEN}\` prints.`,
    );
  }
}
