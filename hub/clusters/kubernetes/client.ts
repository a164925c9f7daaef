import { setMaxListeners } from "node:events";
import * as http from "node:http";
import * as https from "node:https";
import * as z from "zod";
import { codeOf, messageOf } from "../../../shared/errors.ts";
import { jsonOrNull, printable } from "../../../shared/text.ts";
import type { Access } from "./access.ts";

const PAGE_SIZE = 250;
/** Kubernetes is built for 150,000 pods. A list that goes on past this is a server that never ends it. */
const MAX_PAGES = 2000;
const MAX_ANSWER_BYTES = 32 * 2 ** 20;
const PATIENCE_MS = 20_000;
const MAX_MESSAGE_LENGTH = 300;
const JSON_TYPE = "application/json";
const METADATA_ONLY = `${JSON_TYPE};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,${JSON_TYPE}`;

const Status = z.object({ kind: z.literal("Status"), message: z.string() });

export class ApiError extends Error {
  /** Null if no answer came. */
  readonly status: number | null;

  constructor(message: string, status: number | null) {
    super(printable(message));
    this.status = status;
  }
}

export const hasStatus = (error: unknown, status: number): boolean =>
  error instanceof ApiError && error.status === status;

interface ListOptions {
  fieldSelector?: string;
  /** Asks the server to leave out each item's spec and status. */
  metadataOnly?: boolean;
}

/** The little of the Kubernetes API's protocol that the hub needs. It follows no redirect. */
export class KubeClient {
  private readonly agent: http.Agent;
  private readonly life = new AbortController();

  constructor(private readonly access: Access) {
    setMaxListeners(0, this.life.signal);
    const pool = { keepAlive: true, maxSockets: 4 };
    this.agent =
      access.server.protocol === "https:"
        ? new https.Agent({ ...pool, ...access.tls })
        : new http.Agent(pool);
  }

  async get<T>(path: string, schema: z.ZodType<T>, accept = JSON_TYPE): Promise<T> {
    const parsed = schema.safeParse(await this.request("GET", path, { accept }));
    if (parsed.success) return parsed.data;
    const [resource] = path.split("?");
    throw new ApiError(
      `${this.origin} did not answer ${resource} as Kubernetes does. Check the kubeconfig's server.`,
      200,
    );
  }

  /** Reads a page at a time, and keeps only what `item` names. */
  async list<T>(path: string, item: z.ZodType<T>, options: ListOptions = {}): Promise<T[]> {
    const Page = z.object({
      metadata: z.object({ continue: z.string().optional() }).optional(),
      items: z.array(item).nullable(),
    });
    const query = new URLSearchParams({ limit: String(PAGE_SIZE) });
    if (options.fieldSelector) query.set("fieldSelector", options.fieldSelector);
    const pages: T[][] = [];
    while (pages.length < MAX_PAGES) {
      const { metadata, items } = await this.get(
        `${path}?${query}`,
        Page,
        options.metadataOnly ? METADATA_ONLY : JSON_TYPE,
      );
      pages.push(items ?? []);
      if (!metadata?.continue) return pages.flat();
      query.set("continue", metadata.continue);
    }
    throw new ApiError(`${this.origin} has more than ${MAX_PAGES} pages of ${path}.`, 200);
  }

  async send(method: "POST" | "PATCH" | "DELETE", path: string, body: object = {}): Promise<void> {
    const type = method === "PATCH" ? "application/merge-patch+json" : JSON_TYPE;
    const payload = Buffer.from(JSON.stringify(body));
    await this.request(
      method,
      path,
      { accept: JSON_TYPE, "content-type": type, "content-length": String(payload.length) },
      payload,
    );
  }

  close(): void {
    this.life.abort();
    this.agent.destroy();
  }

  private get origin(): string {
    return this.access.server.origin;
  }

  private async request(
    method: string,
    path: string,
    headers: Record<string, string>,
    payload?: Buffer,
  ): Promise<unknown> {
    const { status, text } = await this.exchange(method, path, headers, payload).catch((error: unknown) => {
      throw new ApiError(`Cannot reach ${this.origin}: ${explain(error)}`, null);
    });
    const body = jsonOrNull(text);
    if (status >= 200 && status < 300) return body;
    if (status === 401)
      throw new ApiError(
        `${this.origin} rejects the kubeconfig's credentials (401). Give a fresh kubeconfig.`,
        status,
      );
    // Only what Kubernetes says is passed on, so that the hub cannot be used to read other servers' pages.
    const detail = Status.safeParse(body).data?.message.slice(0, MAX_MESSAGE_LENGTH);
    throw new ApiError(`${this.origin} answered ${status}${detail ? `: ${detail}` : ""}`, status);
  }

  private async exchange(
    method: string,
    path: string,
    headers: Record<string, string>,
    payload?: Buffer,
  ): Promise<{ status: number; text: string }> {
    const { server } = this.access;
    // A server such as Rancher's has a path of its own.
    const url = server.href.replace(/\/+$/, "") + path;
    const options = {
      method,
      agent: this.agent,
      signal: this.life.signal,
      headers: { ...this.access.headers, ...headers, "user-agent": "pi-fleet" },
    };
    const request = (server.protocol === "https:" ? https : http).request(url, options);
    let timer: NodeJS.Timeout | undefined;
    try {
      return await new Promise((resolve, reject) => {
        timer = setTimeout(() => reject(new Error(`no answer in ${PATIENCE_MS / 1000} s`)), PATIENCE_MS);
        request.on("error", reject).on("response", (response) => {
          readAll(response).then((text) => resolve({ status: response.statusCode ?? 0, text }), reject);
        });
        request.end(payload);
      });
    } catch (error) {
      request.destroy();
      throw error;
    } finally {
      clearTimeout(timer);
    }
  }
}

/** Opens a client for the length of `work`. */
export async function withClient<T>(
  access: Access,
  signal: AbortSignal,
  work: (client: KubeClient) => Promise<T>,
): Promise<T> {
  signal.throwIfAborted();
  const client = new KubeClient(access);
  const close = (): void => client.close();
  signal.addEventListener("abort", close);
  try {
    return await work(client);
  } finally {
    signal.removeEventListener("abort", close);
    close();
  }
}

async function readAll(response: http.IncomingMessage): Promise<string> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of response) {
    bytes += chunk.length;
    if (bytes > MAX_ANSWER_BYTES) throw new Error(`its answer is over ${MAX_ANSWER_BYTES / 2 ** 20} MB`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks).toString();
}

function explain(error: unknown): string {
  const isUntrusted = /CERT|SIGNATURE/.test(codeOf(error) ?? "");
  const remedy = isUntrusted
    ? "Check the kubeconfig's certificate authority and server, and the hub's clock."
    : "Check that the API server runs, and that the hub can reach it.";
  return `${messageOf(error).slice(0, MAX_MESSAGE_LENGTH).trim()}. ${remedy}`;
}
