import { useState } from "preact/hooks";
import { messageOf } from "../../../shared/errors.ts";
import { useHub } from "./use-hub.ts";

export interface Action {
  busy: boolean;
  error: string | null;
  run(work: () => Promise<unknown>): Promise<void>;
}

/** A change that the user asked for: one at a time, its failure kept for display, and the views refreshed. */
export function useAction(): Action {
  const hub = useHub();
  const [state, setState] = useState<Omit<Action, "run">>({ busy: false, error: null });

  async function run(work: () => Promise<unknown>): Promise<void> {
    if (state.busy) return;
    setState({ busy: true, error: null });
    const error = await work().then(() => null, messageOf);
    setState({ busy: false, error });
    hub.announce("stale");
  }

  return { ...state, run };
}
