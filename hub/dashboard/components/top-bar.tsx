import type { VNode } from "preact";
import { JumpDialog } from "../dialogs/jump.tsx";
import { useDialog } from "../hooks/use-dialog.ts";
import { useIdentity } from "../hooks/use-hub.ts";
import { useLocation } from "../hooks/use-location.tsx";
import { SLOW_POLL_MS, useList } from "../hooks/use-resource.ts";
import { useSignalEffect } from "../hooks/use-signal-effect.ts";
import { isAdmin } from "../permissions.ts";
import { Icon } from "./icon.tsx";

const PAGES_UNDER_JOBS = ["files", "schedules", "templates", "template-runs"];

function FiringCount(): VNode | null {
  const count = useList("/alerts", { state: "firing", limit: 1 }, SLOW_POLL_MS).value?.total;
  return count ? <span class="badge warn">{count} firing</span> : null;
}

export function TopBar(): VNode {
  const user = useIdentity();
  const page = useLocation().path.split("/")[1] || "nodes";
  const section = PAGES_UNDER_JOBS.includes(page) ? "jobs" : page;
  const [dialog, open] = useDialog();
  const current = (name: string): "page" | undefined => (name === section ? "page" : undefined);
  const jump = (): void => open((close) => <JumpDialog onClose={close} />);

  useSignalEffect((signal) => {
    const onKey = (event: KeyboardEvent): void => {
      if (event.key !== "k" || !(event.ctrlKey || event.metaKey)) return;
      event.preventDefault();
      jump();
    };
    addEventListener("keydown", onKey, { signal });
  }, []);

  return (
    <header class="top-bar">
      <a class="brand" href="/">
        <img src="/favicon.svg" alt="" width="22" height="22" />
        <span class="wide-label">Pi Fleet</span>
      </a>
      <nav class="sections" aria-label="Main">
        <a href="/" aria-current={current("nodes")}>
          Nodes
        </a>
        <a href="/jobs" aria-current={current("jobs")}>
          Jobs
        </a>
        <a href="/alerts" aria-current={current("alerts")}>
          Alerts
          <FiringCount />
        </a>
        <a href="/clusters" aria-current={current("clusters")}>
          Clusters
        </a>
        <a href="/discovery" aria-current={current("discovery")}>
          Discovery
        </a>
        <a href="/hubs" aria-current={current("hubs")}>
          Hubs
        </a>
        {isAdmin(user) && (
          <a href="/admin/users" aria-current={current("admin")}>
            Admin
          </a>
        )}
      </nav>
      <button type="button" class="jump" onClick={jump}>
        <Icon name="search" /> Jump to a node <kbd>Ctrl K</kbd>
      </button>
      <a
        class="account"
        href="/account"
        aria-label={`Account: ${user.name}`}
        aria-current={current("account")}
      >
        <Icon name="user" /> <span class="wide-label">{user.name}</span>
      </a>
      {dialog}
    </header>
  );
}
