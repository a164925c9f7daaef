import { program, type Requirement } from "./requires.ts";

export const faketime: Requirement = program("faketime");

/**
 * The command line that runs `argv` with the clock of a Pi that has just booted without a network.
 * The library is loaded directly, because the `faketime` command would stand between us and the process.
 */
export function in1970(argv: string[]): string[] {
  return [
    "env",
    "LD_PRELOAD=/usr/$LIB/faketime/libfaketimeMT.so.1",
    "FAKETIME=@1970-01-02 00:00:00",
    "FAKETIME_DONT_FAKE_MONOTONIC=1",
    ...argv,
  ];
}
