import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Rollout, Targets } from "../../api/contract/jobs.ts";
import { CheckField, NumberField, SelectField, TextField } from "../components/fields.tsx";
import type { FormValues } from "../components/form.tsx";
import { parseTags } from "../format.ts";
import { targetsLine } from "./labels.ts";

const CHOICES = { tags: "Pis with a tag", names: "Pis by name", all: "Every Pi" };

export function TargetFields({ before }: { before?: Targets }): VNode {
  const [choice, setChoice] = useState(before ? "same" : "tags");
  const options = before ? { same: `As before: ${targetsLine(before)}`, ...CHOICES } : CHOICES;
  return (
    <div class="field-row">
      <SelectField label="Where" name="where" options={options} onChange={setChoice} />
      {choice === "tags" && (
        <TextField key="tags" label="Tags" name="target_tags" required placeholder="garden kiosk" />
      )}
      {choice === "names" && (
        <TextField key="names" label="Names" name="target_names" required placeholder="porch, shed" />
      )}
    </div>
  );
}

export function targetsOf({ text }: FormValues, before?: Targets): Targets | undefined {
  const names = text("target_names")
    .split(",")
    .map((name) => name.trim())
    .filter(Boolean);
  const choices: Record<string, Targets> = {
    tags: { tags: parseTags(text("target_tags")) },
    names: { names },
    all: { all: true },
  };
  return choices[text("where")] ?? before;
}

export function RolloutFields({ before }: { before?: Rollout | null }): VNode {
  return (
    <>
      <div class="field-row">
        <NumberField
          label="Pis at a time"
          name="batch_size"
          min={1}
          placeholder="All"
          initial={before?.batch_size?.toString()}
        />
        <NumberField
          label="Failures to allow"
          name="max_failures"
          min={0}
          placeholder="Any"
          initial={before?.max_failures?.toString()}
        />
      </div>
      <CheckField label="Try one Pi first, and halt if it fails" name="canary" checked={before?.canary} />
    </>
  );
}

export function rolloutOf({ number, checked }: FormValues): Rollout | undefined {
  const rollout = {
    batch_size: number("batch_size"),
    max_failures: number("max_failures"),
    canary: checked("canary") || undefined,
  };
  return Object.values(rollout).some((value) => value !== undefined) ? rollout : undefined;
}
