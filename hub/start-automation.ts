import { addScheduleRoutes } from "./api/routes/schedules.ts";
import { addTemplateRoutes } from "./api/routes/templates.ts";
import type { Api } from "./api/server.ts";
import { SCHEDULE_COLLECTIONS } from "./jobs/schedules/schedule-record.ts";
import { Schedules } from "./jobs/schedules/schedules.ts";
import { TEMPLATE_COLLECTIONS } from "./jobs/templates/records.ts";
import type { TemplateDeps } from "./jobs/templates/runner.ts";
import { Templates } from "./jobs/templates/templates.ts";

export const AUTOMATION_COLLECTIONS = [...TEMPLATE_COLLECTIONS, ...SCHEDULE_COLLECTIONS];

/** Templates and schedules, which are both leader services. */
export function assembleAutomation(
  api: Api,
  deps: TemplateDeps,
): { templates: Templates; schedules: Schedules } {
  const templates = new Templates(deps);
  const schedules = new Schedules({ ...deps, templates });
  addTemplateRoutes(api, templates);
  addScheduleRoutes(api, schedules);
  return { templates, schedules };
}
