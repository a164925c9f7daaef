import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { CreatedJoinToken } from "../../api/contract/access.ts";
import { Copyable } from "../components/copyable.tsx";
import { type Closable, Dialog, OutcomeDialog } from "../components/dialog.tsx";
import { NumberField, SelectField, TextField } from "../components/fields.tsx";
import { Form, type FormValues } from "../components/form.tsx";
import { RelativeTime } from "../components/relative-time.tsx";
import { parseTags, plural } from "../format.ts";
import { useHub } from "../hooks/use-hub.ts";

const LIFETIMES = { 3600: "1 hour", 86400: "24 hours", 604800: "7 days", 2592000: "30 days" };

export function AddPiDialog({ onClose }: Closable): VNode {
  const hub = useHub();
  const [token, setToken] = useState<CreatedJoinToken>();

  async function create({ text, number }: FormValues): Promise<void> {
    const body = {
      expires_in_s: number("lifetime"),
      max_uses: number("max_uses"),
      tags: parseTags(text("tags")),
    };
    setToken(await hub.write<CreatedJoinToken>("POST", "/join-tokens", body));
  }

  if (token) {
    return (
      <OutcomeDialog title="Add a Pi" onClose={onClose}>
        <p>
          Run this on a Pi that has <code>pi-agent</code> installed. It appears in the node list within
          seconds.
        </p>
        <Copyable text={token.command} />
        <p class="muted">
          The token is shown only now. It admits{" "}
          {token.max_uses ? plural(token.max_uses, "Pi") : "any number of Pis"} and expires{" "}
          <RelativeTime time={token.expires_at} />. The Pi must be able to reach {token.controller_url}.
        </p>
      </OutcomeDialog>
    );
  }
  return (
    <Dialog title="Add a Pi" onClose={onClose}>
      <Form submitLabel="Create the command" onSubmit={create} onCancel={onClose}>
        <p>You get one command to run on the Pi. It holds a join token, so the Pi needs no approval.</p>
        <TextField
          label="Tags"
          name="tags"
          placeholder="garage, sensors"
          hint="Optional. Given to each Pi that joins with it."
        />
        <div class="field-row">
          <SelectField label="Valid for" name="lifetime" options={LIFETIMES} initial="86400" />
          <NumberField label="Number of Pis" name="max_uses" min={1} placeholder="Any" />
        </div>
      </Form>
    </Dialog>
  );
}
