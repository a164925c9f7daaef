import { type Clock, timestamp } from "../../../shared/clock.ts";
import { counted } from "../../../shared/text.ts";
import type { ImportQuery, ImportReport } from "../../api/contract/node-transfer.ts";
import type { Actor, Audit } from "../../auth/audit.ts";
import { Refusal } from "../../errors.ts";
import type { Store } from "../../store/store.ts";
import type { Transaction } from "../../store/transaction.ts";
import { blankNode, nodeRecords } from "../node-record.ts";
import { saveNode, withMacs } from "../node-writes.ts";
import { planImport, type Step } from "./import-plan.ts";
import { readSheet } from "./read-sheet.ts";

const ROWS_PER_TRANSACTION = 20;
const MAX_ERRORS_NAMED = 10;

export interface ImportDeps {
  store: Store;
  audit: Audit;
  clock: Clock;
}

/** Checks every row before it changes any node. */
export async function importCsv(
  { store, audit, clock }: ImportDeps,
  actor: Actor,
  bytes: Buffer,
  { dry_run, encoding }: ImportQuery,
): Promise<ImportReport> {
  const sheet = readSheet(bytes, encoding);
  // A transaction sees queued changes too. Nothing is awaited until every write is queued behind it.
  let plan = planImport(store, []);
  const planned = store.transact((tx) => {
    plan = planImport(tx, sheet.rows);
  });
  const steps = plan.steps.filter(({ values }) => Object.keys(values).length > 0);
  const created = steps.filter(({ node }) => !node).length;
  const counts = { created, updated: steps.length - created, unchanged: plan.steps.length - steps.length };
  const writes = [planned];
  if (!dry_run && plan.errors.length === 0 && steps.length > 0) {
    const now = timestamp(clock);
    writes.push(
      store.transact((tx) => audit.record(tx, actor, "node.import", counted(steps.length, "node"), counts)),
    );
    for (let start = 0; start < steps.length; start += ROWS_PER_TRANSACTION) {
      const batch = steps.slice(start, start + ROWS_PER_TRANSACTION);
      writes.push(
        store.transact((tx) => {
          for (const step of batch) apply(tx, step, now);
        }),
      );
    }
  }
  await Promise.all(writes);
  if (!dry_run && plan.errors.length > 0) throw refusalOf(plan.errors);
  return {
    dry_run,
    encoding: sheet.encoding,
    ignored_columns: sheet.ignoredColumns,
    ...counts,
    changes: steps.map(({ row, node, values }) => ({
      row,
      name: values.name ?? node?.name ?? "",
      action: node ? "update" : "create",
      fields: Object.keys(values),
    })),
    errors: plan.errors,
  };
}

function apply(tx: Transaction, { node, values }: Step, now: string): void {
  const before = node ?? {
    ...blankNode(tx.nextId(nodeRecords), "manual", now),
    node_type: "generic" as const,
  };
  const after = { ...before, ...values, reported_name: values.name ? null : before.reported_name };
  const { mac_address } = values;
  saveNode(tx, mac_address ? withMacs(tx, after, [mac_address, ...before.mac_addresses]) : after, now);
}

function refusalOf(errors: ImportReport["errors"]): Refusal {
  const named = errors.slice(0, MAX_ERRORS_NAMED).map(({ row, message }) => `Row ${row}: ${message}`);
  const rest = errors.length > named.length ? ` A dry run lists all ${errors.length} wrong rows.` : "";
  return new Refusal("unprocessable", `Nothing was imported. ${named.join(" ")}${rest}`);
}
