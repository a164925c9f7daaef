import { once } from "node:events";
import { connect } from "node:net";
import { createTransport } from "nodemailer";
import { codeOf } from "../../../shared/errors.ts";
import { bodyOf, titleOf } from "../wording.ts";
import { type Delivery, Undelivered } from "./endpoint.ts";

const SUBMISSION_PORT = 587;
const TLS_SUBMISSION_PORT = 465;
const LOOPBACK = /^(localhost|::1|127(\.\d+){3})$/;

export async function sendEmail({ notifier, endpoint, alert, signal }: Delivery): Promise<void> {
  // nodemailer never sees the URL, since it would take options from the query, such as a program to run.
  const url = new URL(endpoint.url);
  const secure = url.protocol === "smtps:";
  const host = url.hostname.replace(/^\[|\]$/g, "");
  const port = Number(url.port) || (secure ? TLS_SUBMISSION_PORT : SUBMISSION_PORT);
  const isLocal = LOOPBACK.test(host);
  const { login } = endpoint;
  // The socket is ours, because nodemailer cannot be cancelled.
  const connection = connect({ host, port, signal });
  try {
    await once(connection, "connect");
    connection.on("error", () => {});
    await createTransport({
      connection,
      host,
      port,
      secure,
      // A password never crosses a network in the clear. A relay on this machine seldom has a real certificate.
      requireTLS: login !== undefined && !isLocal,
      ignoreTLS: isLocal,
      auth: login && { user: login.user, pass: login.password },
    }).sendMail({
      from: { name: "Pi Fleet", address: notifier.from ?? "" },
      to: notifier.to,
      // A mail program would decode what looks like an RFC 2047 word.
      subject: titleOf(alert).replaceAll("=?", "= ?"),
      text: bodyOf(alert),
      headers: { "Auto-Submitted": "auto-generated" },
    });
  } catch (error) {
    throw refusalIn(error) ?? error;
  } finally {
    connection.destroy();
  }
}

function refusalIn(error: unknown): Undelivered | null {
  const code = codeOf(error);
  if (code === "ETLS")
    return new Undelivered(
      "The mail server did not start TLS, so nothing was sent. Try smtps://, or another port.",
    );
  const status = Number((error as { responseCode?: number }).responseCode);
  if (!status) return null;
  const remedy =
    code === "EAUTH" ? "Check the username and the password." : "Check the addresses, and its log.";
  return new Undelivered(`The mail server answered ${status}. ${remedy}`);
}
