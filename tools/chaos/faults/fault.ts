import type { Redis } from 'ioredis';
import type { FaultProxy } from '../../../test/support/proxy.js';
import type { RedisServer } from '../../redis/index.js';
import type { AppProcess } from '../app-process.js';
import type { Role } from '../app/protocol.js';
import type { Database } from '../database.js';
import type { Fleet } from '../fleet.js';
import type { Kind } from '../ledger.js';
import type { Random } from '../random.js';
import { LEASE } from '../timings.js';
import type { Topology } from '../topologies/topology.js';
import { cameTrue } from '../wait.js';
import { WORKLOADS } from '../workloads/index.js';

export interface Stage {
  readonly fleet: Fleet;
  readonly topology: Topology;
  readonly database: Database;
  readonly random: Random;
  /** The processes, routes and databases that a fault is at work on. */
  readonly busy: Set<object>;
}

export interface Fault {
  readonly name: string;
  /** The topologies that it can happen to. Default: all. */
  readonly topologies?: readonly string[];
  /** The faults of one line run one after another. A replica set, for one, can bear only one loss. */
  readonly line?: string;
  /** Resolves once it is over, to whether it was seen to take effect. If not, it is tried again. */
  inject(stage: Stage): Promise<boolean>;
}

/** A key that a workload uses, and the server that has it now. */
interface Primary {
  readonly key: string;
  readonly server: RedisServer;
  readonly client: Redis;
}

type Strike<Target> = (target: Target, stage: Stage) => Promise<boolean>;

/** Faults overlap, but not on one `part`, where the second would hide the first. */
async function strikeOne<Target>(
  stage: Stage,
  targets: readonly Target[],
  part: (target: Target) => object,
  strike: Strike<Target>,
): Promise<boolean> {
  const target = stage.random.shuffled(targets).find((one) => !stage.busy.has(part(one)));
  if (!target) return false;
  stage.busy.add(part(target));
  try {
    return await strike(target, stage);
  } finally {
    stage.busy.delete(part(target));
  }
}

function ready({ fleet }: Stage, role: Role): AppProcess[] {
  return fleet.alive(role).filter((app) => app.isReady);
}

export function processFault(name: string, role: Role, strike: Strike<AppProcess>): Fault {
  return { name, inject: (stage) => strikeOne(stage, ready(stage, role), (app) => app, strike) };
}

export function networkFault(name: string, role: Role, strike: Strike<AppProcess>): Fault {
  return {
    name,
    inject: (stage) => strikeOne(stage, ready(stage, role), (app) => app.route, strike),
  };
}

/** Strikes a process's way to Postgres. */
export function linkFault(name: string, role: Role, strike: Strike<AppProcess>): Fault {
  return {
    name,
    inject: (stage) =>
      strikeOne(stage, ready(stage, role), (app) => stage.database.proxyOf(app.route), strike),
  };
}

export function databaseFault(name: string, strike: Strike<Database>): Fault {
  return { name, inject: (stage) => strikeOne(stage, [stage.database], (one) => one, strike) };
}

export function serverFault(name: string, strike: Strike<Primary>): Fault {
  const keys = WORKLOADS.flatMap(({ lastingKeys }) => lastingKeys);
  const inject = async (stage: Stage): Promise<boolean> => {
    const key = stage.random.shuffled(keys)[0]!;
    const server = await stage.topology.primaryOf(key);
    return strike({ key, server, client: stage.topology.clientOf(server) }, stage);
  };
  return { name, line: 'redis', inject };
}

/** The server gets a request that matches, and acts on it, but the sender never learns. */
export async function cutsReply(
  proxies: readonly FaultProxy[],
  request: RegExp,
  onCut?: () => void,
): Promise<boolean> {
  let wasCut = false;
  let isOver = false;
  for (const proxy of proxies) {
    void proxy.cutBeforeReply(request).then(() => {
      // A proxy stays armed, and may cut long after the fault has given up.
      if (!isOver) onCut?.();
      wasCut = true;
    });
  }
  await cameTrue(() => wasCut, 3 * LEASE);
  isOver = true;
  return wasCut;
}

/** Acts, and resolves to whether the process then wrote a record of this kind. */
export async function causes(app: AppProcess, kind: Kind, act: () => unknown): Promise<boolean> {
  app.readLedger();
  const before = app.count(kind);
  await act();
  await cameTrue(() => app.count(kind) > before || !app.isAlive, 3 * LEASE);
  return app.count(kind) > before;
}
