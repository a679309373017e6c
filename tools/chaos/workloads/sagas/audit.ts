import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { AppProcess } from '../../app-process.js';
import type { Fleet } from '../../fleet.js';
import { Kind, type LedgerRecord } from '../../ledger.js';
import type { Report } from '../../report.js';
import type { Topology } from '../../topologies/topology.js';
import { type Entry, readEntries } from '../redis-view.js';
import type { Audit } from '../workload.js';
import { checkEffects } from './checks/effects.js';
import { checkEnding } from './checks/ending.js';
import { checkCaller, checkWaits } from './checks/waits.js';
import { sagaLeftovers } from './leftovers.js';
import { ACTS, DEAD_LETTERS, jobKeyOf, type Order, PARTS, STREAM } from './plan.js';
import { Saga, type Sighting } from './saga.js';
import { SITUATIONS } from './situations.js';

const CHECKS = [checkEffects, checkEnding, checkWaits, checkCaller];

function append<Item>(lists: Map<number, Item[]>, message: number, item: Item): void {
  lists.set(message, [...(lists.get(message) ?? []), item]);
}

export class SagaAudit implements Audit {
  private readonly sightings = new Map<number, Sighting[]>();

  constructor(
    private readonly topology: Topology,
    private readonly fleet: Fleet,
  ) {}

  read(record: LedgerRecord, app: AppProcess): void {
    const { kind, message } = record;
    if (kind >= Kind.OrderSubmitted && kind <= Kind.OrderLetterRead) {
      append(this.sightings, message, { ...record, app });
    }
  }

  watch(): Promise<void> {
    return Promise.resolve();
  }

  async leftovers(): Promise<string[]> {
    const isDrop = ({ kind, group }: Sighting): boolean =>
      kind === Kind.OrderRequested && ACTS[group] === 'discard without undo';
    const dropped = [...(await this.entriesOf(STREAM))]
      .filter(([message]) => this.sightings.get(message)?.some(isDrop))
      .map(([, entries]) => entries[0]!.id);
    return sagaLeftovers(this.topology, this.fleet, new Set(dropped));
  }

  async check(report: Report): Promise<void> {
    const orders = await this.entriesOf(STREAM);
    let resumed = 0;
    for await (const saga of this.sagas(orders)) {
      const { order, remains, charges } = saga;
      const { state } = remains.job;
      const violations = new Set(CHECKS.flatMap((check) => [...check(saga)]));
      if (violations.size > 0)
        writeFileSync(join(this.fleet.dir, `order-${order.message}.txt`), String(saga));
      for (const kind of violations) {
        report.violation(kind, `order ${order.message}, job ${remains.entries[0]!.id}, ${state}`);
      }
      report.count('sagas: orders');
      report.count('sagas: shipped and paid', Number(state === 'done'));
      report.count('sagas: ended with nothing paid', Number(charges.standing === 0));
      report.count(
        'sagas: paid, as its letter said',
        Number(state !== 'done' && charges.standing > 0),
      );
      report.count('sagas: children', remains.parts.length);
      report.count('sagas: callers answered', Number(saga.has(Kind.OrderAnswered)));
      const wasResumed = saga.requests('redrive').length > 0 && charges.voided.size === 0;
      if (wasResumed && state === 'done') resumed++;
    }
    report.require('sagas: redriven, and shipped with no refund', resumed);
    this.countSituations(report);

    // An order whose submit never resolved may be lost in a failover, but none may stay charged.
    for (const [message, sightings] of this.sightings) {
      if (orders.has(message)) continue;
      const isOwed = sightings.some(
        ({ kind }) => kind === Kind.OrderSubmitted || kind === Kind.EffectLanded,
      );
      if (isOwed) report.violation('an order was lost', `order ${message}`);
    }
  }

  private countSituations(report: Report): void {
    for (const [index, situation] of SITUATIONS.entries()) {
      const orders = [...this.sightings.values()].filter((sightings) =>
        sightings.some(({ kind, group }) => kind === Kind.SituationMet && group === index),
      );
      report.require(`sagas: ${situation}`, orders.length);
    }
  }

  private async *sagas(orders: Map<number, Entry[]>): AsyncGenerator<Saga> {
    const client = await this.topology.clientFor(STREAM);
    const [parts, letters] = [await this.entriesOf(PARTS), await this.entriesOf(DEAD_LETTERS)];
    for (const [message, entries] of orders) {
      const { id, fields } = entries[0]!;
      const remains = {
        entries,
        parts: parts.get(message) ?? [],
        letters: letters.get(message) ?? [],
        job: await client.hgetall(jobKeyOf(id)),
        jobExpires: (await client.pttl(jobKeyOf(id))) !== -1,
      };
      const order = JSON.parse(fields._payload!) as Order;
      yield new Saga(order, remains, this.sightings.get(message) ?? [], this.topology.failovers);
    }
  }

  private async entriesOf(stream: string): Promise<Map<number, Entry[]>> {
    const byOrder = new Map<number, Entry[]>();
    for (const entry of await readEntries(await this.topology.clientFor(stream), stream)) {
      append(byOrder, entry.message!, entry);
    }
    return byOrder;
  }
}
