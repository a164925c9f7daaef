export const MAX_TERMINAL_SIDE = 1000;
/** What may be under way between a client and the hub, in each direction. */
export const TERMINAL_WINDOW_BYTES = 128 * 1024;
