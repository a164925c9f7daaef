import { useEffect } from "preact/hooks";

/** An effect whose clean-up is the abort of `signal`. */
export function useSignalEffect(effect: (signal: AbortSignal) => void, inputs: unknown[]): void {
  useEffect(() => {
    const controller = new AbortController();
    effect(controller.signal);
    return () => controller.abort();
  }, inputs);
}
