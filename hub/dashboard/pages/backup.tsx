import type { VNode } from "preact";
import { Form } from "../components/form.tsx";
import { Notice } from "../components/notice.tsx";
import { PageHeader } from "../components/page-header.tsx";
import { useHub } from "../hooks/use-hub.ts";

const TIME_TO_SAVE_MS = 60_000;

export function BackupPage(): VNode {
  const hub = useHub();

  async function download(): Promise<void> {
    const response = await hub.fetch("/backup", { method: "POST" });
    const link = document.createElement("a");
    link.href = URL.createObjectURL(await response.blob());
    link.download = `pi-fleet-${new Date().toISOString().slice(0, 10)}.db`;
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), TIME_TO_SAVE_MS);
  }

  return (
    <>
      <PageHeader title="Backup" />
      <section class="card narrow">
        <Form submitLabel="Download a backup" onSubmit={download}>
          <p>
            One file with the nodes, users, tokens and jobs, taken while the hub runs. Bring it back, on this
            machine or another, with <code>pi-controller restore FILE</code>.
          </p>
          <Notice tone="warn">It holds the fleet key. Whoever has it can become root on every Pi.</Notice>
        </Form>
      </section>
    </>
  );
}
