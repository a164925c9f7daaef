/** A unit is 512 bytes or part of them, since decoding costs by size. */
const UNIT_BYTES = 512;
export const SOURCE_LIMIT = { perSecond: 100, burst: 400 };
export const OVERALL_LIMIT = { perSecond: 1000, burst: 4000 };
const MAX_SOURCES = 4096;
const FORGET_AFTER_MS = 300_000;

class Bucket {
  private units: number;

  constructor(
    private readonly limit: { perSecond: number; burst: number },
    public usedAt: number,
  ) {
    this.units = limit.burst;
  }

  get isHalfSpent(): boolean {
    return this.units < this.limit.burst / 2;
  }

  /** Refuses to go below `reserve`. */
  take(cost: number, now: number, reserve = 0): boolean {
    this.units = Math.min(this.limit.burst, this.units + ((now - this.usedAt) / 1000) * this.limit.perSecond);
    this.usedAt = now;
    if (this.units - cost < reserve) return false;
    this.units -= cost;
    return true;
  }
}

/**
 * Decides which packets are worth decoding. Half of the overall allowance is kept for sources that have been
 * quiet, so that even many loud ones together leave room for them.
 */
export class RateCap {
  private readonly overall = new Bucket(OVERALL_LIMIT, 0);
  private readonly sources = new Map<string, Bucket>();
  private prunedAt = 0;

  admits(source: string, bytes: number, now: number): boolean {
    const cost = Math.max(1, Math.ceil(bytes / UNIT_BYTES));
    const own = this.sources.get(source) ?? this.track(source, now);
    if (own && !own.take(cost, now)) return false;
    const isQuiet = own !== null && !own.isHalfSpent;
    return this.overall.take(cost, now, isQuiet ? 0 : OVERALL_LIMIT.burst / 2);
  }

  /** Null when the table is full, as it is under a flood of forged sources. */
  private track(source: string, now: number): Bucket | null {
    if (this.sources.size >= MAX_SOURCES && now - this.prunedAt >= 1000) {
      this.prunedAt = now;
      for (const [address, { usedAt }] of this.sources) {
        if (now - usedAt > FORGET_AFTER_MS) this.sources.delete(address);
      }
    }
    if (this.sources.size >= MAX_SOURCES) return null;
    const bucket = new Bucket(SOURCE_LIMIT, now);
    this.sources.set(source, bucket);
    return bucket;
  }
}
