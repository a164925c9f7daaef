const BINARY_SUFFIXES = ["", "Ki", "Mi", "Gi", "Ti", "Pi"];

/** Bytes as a Kubernetes quantity, with the largest suffix that loses nothing: `4Gi`, `3885396Ki`. */
export function memoryQuantity(bytes: bigint): string {
  let value = bytes;
  let power = 0;
  while (value > 0n && value % 1024n === 0n && power < BINARY_SUFFIXES.length - 1) {
    value /= 1024n;
    power++;
  }
  return `${value}${BINARY_SUFFIXES[power]}`;
}
