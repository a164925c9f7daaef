import type { Clock } from "../shared/clock.ts";
import type { Logger } from "../shared/log.ts";
import type { Router } from "./api/handler.ts";
import { addScanRoutes } from "./api/routes/scans.ts";
import type { Audit } from "./auth/audit.ts";
import { probeSourceOf } from "./discovery/dial.ts";
import { LeaseFiles } from "./discovery/leases/lease-files.ts";
import type { Method } from "./discovery/method.ts";
import { examiner } from "./discovery/scan/examine.ts";
import { Scans } from "./discovery/scan/scans.ts";
import { ScanSchedules } from "./discovery/scan/schedules.ts";
import type { ServerSettings } from "./settings.ts";
import type { Store } from "./store/store.ts";

interface LeasesAndScansDeps {
  settings: ServerSettings;
  api: Router;
  store: Store;
  audit: Audit;
  clock: Clock;
  log: Logger;
}

/** The discovery methods that look only where an operator points them: lease files and scans. */
export function assembleLeasesAndScans({
  settings,
  api,
  store,
  audit,
  clock,
  log,
}: LeasesAndScansDeps): Method[] {
  const localAddress = probeSourceOf(settings.host);
  const examine = examiner({ localAddress, clock });
  const scans = new Scans({ store, audit, examine, localAddress, clock, log });
  const schedules = new ScanSchedules({ store, audit, scans, clock, log });
  addScanRoutes(api, scans, schedules);
  return [
    new LeaseFiles(settings.dhcp_leases, { clock, log }),
    scans,
    { health: () => [], run: (_sink, signal) => schedules.run(signal) },
  ];
}
