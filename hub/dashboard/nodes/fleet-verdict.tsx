import type { VNode } from "preact";
import type { Cluster } from "../../api/contract/clusters.ts";
import type { MethodHealth } from "../../api/contract/discovery.ts";
import type { NodeCounts } from "../../api/contract/nodes.ts";
import type { RaftMember } from "../../api/contract/raft.ts";
import { clusterTrouble, isHubDown, isMethodFailing } from "../../api/contract/troubles.ts";
import { withQuery } from "../api/hub-connection.ts";
import { Icon } from "../components/icon.tsx";
import { plural } from "../format.ts";
import { useRaft } from "../hooks/use-raft.tsx";
import { SLOW_POLL_MS, useList } from "../hooks/use-resource.ts";
import { useUnreachableSince } from "../hooks/use-unreachable.ts";
import { METHOD_LABELS, type Tone, warningTitle } from "../labels.ts";

const WARNINGS_SHOWN = 6;

interface Problem {
  label: string;
  /** Of Pis. */
  count?: number;
  href: string;
  tone: Tone;
}

function nodeProblems({ by_status, by_warning, with_warnings }: NodeCounts): Problem[] {
  const problems: Problem[] = [
    { label: "Not ready", count: by_status.not_ready, href: "/?status=not_ready", tone: "bad" },
    { label: "Failed", count: by_status.failed, href: "/?status=failed", tone: "bad" },
  ];
  for (const { name, count } of by_warning.slice(0, WARNINGS_SHOWN))
    problems.push({
      label: warningTitle(name),
      count,
      href: withQuery("/", { warning: name }),
      tone: "warn",
    });
  if (by_warning.length > WARNINGS_SHOWN)
    problems.push({ label: "Any warning", count: with_warnings, href: "/?has_warnings=true", tone: "warn" });
  return problems.filter(({ count }) => count !== 0);
}

function otherProblems(hubs: RaftMember[], clusters: Cluster[], methods: MethodHealth[]): Problem[] {
  const failing = new Set(methods.filter(isMethodFailing).map(({ method }) => method));
  return [
    ...hubs
      .filter(isHubDown)
      .map(({ name }): Problem => ({ label: `Hub ${name} is down`, href: "/hubs", tone: "bad" })),
    ...clusters.flatMap((cluster): Problem[] => {
      const trouble = clusterTrouble(cluster);
      return trouble
        ? [{ label: `Cluster ${cluster.name} ${trouble}`, href: `/clusters/${cluster.id}`, tone: "warn" }]
        : [];
    }),
    ...[...failing].map(
      (method): Problem => ({
        label: `${METHOD_LABELS[method]} discovery has an error`,
        href: "/discovery",
        tone: "warn",
      }),
    ),
  ];
}

/** "Is anything wrong?", in one line. Each problem leads to the Pis or the page that it concerns. */
export function FleetVerdict({ counts, clusters }: { counts: NodeCounts; clusters: Cluster[] }): VNode {
  const { status, members } = useRaft();
  const methods = useList<MethodHealth>("/discovery/methods", {}, SLOW_POLL_MS).value?.data ?? [];
  const isOutdated = useUnreachableSince() !== null || status?.stale;
  const problems = [
    ...nodeProblems(counts),
    ...otherProblems(status?.enabled ? members : [], clusters, methods),
  ];
  const isWell = problems.length === 0;
  const worst = problems.some(({ tone }) => tone === "bad") ? "bad" : isWell ? "good" : "warn";
  const verdict = isWell ? "Nothing is wrong" : "Needs attention";
  return (
    <section class={`verdict ${isOutdated ? "quiet" : worst}`} aria-label="Fleet health">
      <h2>
        <Icon name={isWell ? "check" : "warning"} />
        {isOutdated ? `Last known: ${verdict.toLowerCase()}` : verdict}
      </h2>
      {isWell ? (
        <p class="muted">{plural(counts.by_status.ready, "node")} active, with no warning.</p>
      ) : (
        <ul class="chips">
          {problems.map(({ label, count, href, tone }) => (
            <li key={label}>
              <a class={`problem ${tone}`} href={href}>
                {label}
                {count && <strong>{` ${plural(count, "Pi")}`}</strong>}
              </a>
            </li>
          ))}
        </ul>
      )}
    </section>
  );
}
