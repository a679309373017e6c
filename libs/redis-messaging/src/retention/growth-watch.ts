import { Periodic } from '../async/periodic.js';
import type { Connection } from '../redis/connection.js';
import { type Memory, memoryOf, readInfo } from '../redis/server-info.js';
import type { Runtime } from '../runtime.js';
import type { StreamKeys } from '../wire/keys.js';
import { isHalfFull, isLarge, isNearlyFull, megabytes, usageText } from './fullness.js';
import { measure } from './measure.js';
import { keepsAll } from './policy.js';

const LOOK_PERIOD = 1000;
const MAX_MEASURES_PER_LOOK = 100;
/** A burst can fill a small Redis between two looks, so writing this share of its memory brings one forward. */
const SHARE_BETWEEN_LOOKS = 0.05;

/** Warns while there is still room: of a stream that keeps everything, and of a Redis that is nearly full. */
export class GrowthWatch {
  /** The streams that may have grown since the last look, oldest first. With none, Redis is not asked. */
  private readonly active = new Map<string, StreamKeys>();
  private readonly named = new Set<string>();
  /** The masters that were warned of, until they have room again. */
  private readonly nearlyFull = new WeakSet<Connection>();
  private bytesSinceLook = 0;
  private bytesBetweenLooks = 2 ** 18;
  private readonly upkeep: Periodic = new Periodic(
    LOOK_PERIOD,
    () => this.look(),
    (error) => this.runtime.reportError("measuring Redis's memory", error),
  );

  constructor(private readonly runtime: Runtime) {}

  start(): void {
    this.upkeep.start();
  }

  stop(): void {
    this.upkeep.stop();
  }

  /** `bytes` is what this process has just added, if it knows. */
  noteActivity(keys: StreamKeys, bytes: number = 0): void {
    this.active.set(keys.stream, keys);
    this.bytesSinceLook += bytes;
    if (this.bytesSinceLook >= this.bytesBetweenLooks) this.upkeep.turnIn(0);
  }

  private async look(): Promise<void> {
    const byMaster = new Map<Connection, StreamKeys[]>();
    for (const keys of this.active.values()) {
      const master = this.runtime.server.connectionFor(keys.stream);
      if (!byMaster.has(master)) byMaster.set(master, []);
      byMaster.get(master)!.push(keys);
    }
    this.active.clear();
    this.bytesSinceLook = 0;
    await Promise.all([...byMaster].map(([master, streams]) => this.lookAt(master, streams)));
  }

  private async lookAt(master: Connection, streams: readonly StreamKeys[]): Promise<void> {
    const memory = memoryOf(await readInfo(master, 'memory'));
    this.bytesBetweenLooks = (memory?.limit ?? Infinity) * SHARE_BETWEEN_LOOKS;
    if (!memory || !isHalfFull(memory)) return void this.nearlyFull.delete(master);
    if (isNearlyFull(memory)) this.warnOfServer(master, memory);

    const suspects = streams.filter(
      (keys) => !this.named.has(keys.stream) && keepsAll(this.runtime, keys),
    );
    for (const keys of suspects.splice(MAX_MEASURES_PER_LOOK)) this.active.set(keys.stream, keys);
    for (const keys of suspects) {
      if (this.upkeep.isStopped) return;
      const { bytes } = await measure(master, keys.stream);
      if (isLarge(bytes, memory)) this.warnOfStream(keys, bytes, memory);
    }
  }

  private warnOfServer(master: Connection, memory: Memory): void {
    if (this.nearlyFull.has(master)) return;
    this.nearlyFull.add(master);
    const { address, isCluster } = this.runtime.server;
    this.runtime.report({
      type: 'warning',
      message: `${isCluster ? 'A master of ' : ''}Redis at ${address} uses ${usageText(memory)}. Once it is full, new messages are refused. Run "redis-messaging doctor" to see what fills it, or give it more memory.`,
    });
  }

  private warnOfStream({ name, stream }: StreamKeys, bytes: number, memory: Memory): void {
    this.named.add(stream);
    this.runtime.report({
      type: 'warning',
      message: `The stream "${name}" holds about ${megabytes(bytes)} and is never trimmed, and its Redis uses ${usageText(memory)}. Once that is full, new messages are refused. Give the stream a "maxAge" or "maxLength" in the "retention" option, which removes only finished entries.`,
    });
  }
}
