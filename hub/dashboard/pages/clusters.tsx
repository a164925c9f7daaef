import type { VNode } from "preact";
import type { Cluster, Condition } from "../../api/contract/clusters.ts";
import { Loaded } from "../components/loaded.tsx";
import { PageHeader } from "../components/page-header.tsx";
import { Pager } from "../components/pager.tsx";
import { RelativeTime } from "../components/relative-time.tsx";
import { Stat } from "../components/stat.tsx";
import { Status } from "../components/status.tsx";
import { type Columns, Table } from "../components/table.tsx";
import { formatCount, formatMemoryQuantity } from "../format.ts";
import { usePagedList } from "../hooks/use-resource.ts";
import { PHASE_STATES } from "../labels.ts";

const TONES = { True: "good", False: "warn", Unknown: "quiet" } as const;

const CONDITION_COLUMNS: Columns<Condition> = {
  Condition: ({ type }) => type,
  Status: ({ status }) => <Status state={{ label: status, tone: TONES[status] }} />,
  Reason: ({ reason }) => reason,
  Message: ({ message }) => message,
  Changed: ({ lastTransitionTime }) => <RelativeTime time={lastTransitionTime} />,
};

export function ClustersPage(): VNode {
  const list = usePagedList<Cluster>("/clusters", { nodes: "false" });
  return (
    <>
      <PageHeader title="Clusters" />
      <Loaded resource={list}>
        {(page) => (
          <>
            {page.data.map((cluster) => (
              <ClusterSummary key={cluster.id} cluster={cluster} />
            ))}
            <Pager page={page} />
          </>
        )}
      </Loaded>
    </>
  );
}

function ClusterSummary({ cluster: { id, name, status } }: { cluster: Cluster }): VNode {
  const summary = status.resourceSummary;
  const members = `/?cluster_id=${id}`;
  return (
    <section class="stack">
      <div class="section-header">
        <h2>{name}</h2>
        <Status state={PHASE_STATES[status.phase]} />
        {name === "default" && (
          <span class="muted">Every approved agent that no other cluster has claimed.</span>
        )}
      </div>
      <div class="stats">
        <Stat label="Nodes" href={members} note="Show the members">
          {formatCount(summary.nodeCount)}
        </Stat>
        <Stat
          label="Ready"
          href={`${members}&status=active`}
          tone={summary.readyNodes < summary.nodeCount ? "warn" : undefined}
        >
          {formatCount(summary.readyNodes)}
        </Stat>
        <Stat label="CPU cores" note={`${summary.allocatableCPU} allocatable`}>
          {summary.totalCPU}
        </Stat>
        <Stat label="Memory" note={`${formatMemoryQuantity(summary.allocatableMemory)} allocatable`}>
          {formatMemoryQuantity(summary.totalMemory)}
        </Stat>
      </div>
      <Table columns={CONDITION_COLUMNS} rows={status.conditions} keyOf={({ type }) => type} />
    </section>
  );
}
