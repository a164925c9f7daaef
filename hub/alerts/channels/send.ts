import { codeOf } from "../../../shared/errors.ts";
import type { NotifierKind } from "../../api/contract/alert-words.ts";
import type { Alert } from "../../api/contract/alerts.ts";
import { secrets } from "../../auth/secrets.ts";
import type { Reader } from "../../store/collection.ts";
import type { NotifierRecord } from "../records.ts";
import { type Delivery, type Endpoint, secretKey, Undelivered } from "./endpoint.ts";

const TIMEOUT_S = 15;

// Most hubs send nothing on most days, and are spared the libraries' memory.
const CHANNELS: Record<NotifierKind, (delivery: Delivery) => Promise<void>> = {
  webhook: async (delivery) => (await import("./http.ts")).sendWebhook(delivery),
  ntfy: async (delivery) => (await import("./http.ts")).sendNtfy(delivery),
  email: async (delivery) => (await import("./email.ts")).sendEmail(delivery),
};

const CAUSES: [RegExp, string][] = [
  [/^ECONNREFUSED$/, "The connection was refused. Check the host and port, and that the server runs."],
  [/^(ENOTFOUND|EAI_)/, "The host's name was not found. Check its spelling, and the hub's DNS."],
  [/UNREACH$|TIMEOUT$|TIMEDOUT$/, "The server cannot be reached. Check the hub's network."],
  [
    /CERT|SIGNATURE/,
    "The server's certificate is not trusted. Renew it, or name its CA in NODE_EXTRA_CA_CERTS.",
  ],
  [
    /SSL|TLS/,
    "TLS could not be set up. Check that the URL's scheme fits the port, and the server's certificate.",
  ],
];

/** Gives null once the alert is delivered, or else the cause and remedy. Never rejects. */
export async function send(
  reader: Reader,
  notifier: NotifierRecord,
  alert: Alert,
  stop?: AbortSignal,
): Promise<string | null> {
  const attempt = new AbortController();
  const abort = (): void => attempt.abort();
  const timer = setTimeout(abort, TIMEOUT_S * 1000);
  stop?.addEventListener("abort", abort);
  try {
    const endpoint = JSON.parse(reader.get(secrets, secretKey(notifier.id))?.value ?? "") as Endpoint;
    await CHANNELS[notifier.kind]({ notifier, endpoint, alert, signal: attempt.signal });
    return null;
  } catch (error) {
    return attempt.signal.aborted
      ? `No answer came within ${TIMEOUT_S} s. Check the server.`
      : explain(error);
  } finally {
    clearTimeout(timer);
    stop?.removeEventListener("abort", abort);
  }
}

/** From the error's code alone: its message may quote the URL, or a server that repeats the password. */
function explain(error: unknown): string {
  if (error instanceof Undelivered) return error.message;
  const code = codeOf(error) ?? "no code";
  const cause = CAUSES.find(([pattern]) => pattern.test(code))?.[1];
  return `${cause ?? "The connection failed. Check the URL's scheme and port, and the server's certificate."} (${code})`;
}
