import * as z from "zod";
import { DISCOVERY_METHODS } from "../../../shared/vocabulary.ts";
import { Time } from "./route.ts";

export const MethodHealth = z.object({
  method: z.enum(DISCOVERY_METHODS),
  source: z.string().nullable().describe("What it reads: interfaces, a file or a range."),
  enabled: z.boolean(),
  last_run: Time.nullable(),
  nodes_found: z.int().describe("The Pis that it sees now, or saw in its last run."),
  skipped_entries: z.int().describe("Entries that it could not read."),
  last_error: z.string().nullable().describe("Null once the cause is gone."),
});
export type MethodHealth = z.infer<typeof MethodHealth>;
