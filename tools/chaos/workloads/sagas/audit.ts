import type { AppProcess } from '../../app-process.js';
import type { Fleet } from '../../fleet.js';
import { Kind, type LedgerRecord } from '../../ledger.js';
import type { Report } from '../../report.js';
import type { Topology } from '../../topologies/topology.js';
import { type Entry, readEntries } from '../redis-view.js';
import type { Audit } from '../workload.js';
import { sagaLeftovers } from './leftovers.js';
import { DEAD_LETTERS, type Order, PARTS, STREAM } from './plan.js';
import { Saga, type Sighting } from './saga.js';

const FIGURES: ReadonlyMap<Kind, string> = new Map([
  [Kind.OrderCancelled, 'sagas: cancelled'],
  [Kind.OrderRedriving, 'sagas: redriven'],
  [Kind.OrderAnswered, 'sagas: callers answered'],
]);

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

  leftovers(): Promise<string[]> {
    return sagaLeftovers(this.topology, this.fleet);
  }

  async check(report: Report): Promise<void> {
    const orders = await this.entriesOf(STREAM);
    for await (const saga of this.sagas(orders)) {
      const { order, remains, charges } = saga;
      const { state } = remains.job;
      for (const kind of new Set(saga.violations())) {
        report.violation(kind, `order ${order.message}, job ${remains.entries[0]!.id}, ${state}`);
      }
      report.count('sagas: orders');
      report.count('sagas: shipped and paid', Number(state === 'done'));
      report.count('sagas: ended with nothing paid', Number(charges.standing === 0));
      report.count(
        'sagas: paid, as a letter says',
        Number(state !== 'done' && charges.standing > 0),
      );
      report.count('sagas: children', remains.parts.length);
      for (const [kind, figure] of FIGURES) report.count(figure, Number(saga.all(kind).length > 0));
    }

    // An order whose submit never resolved may be lost in a failover, but none may stay charged.
    for (const [message, sightings] of this.sightings) {
      if (orders.has(message)) continue;
      const isOwed = sightings.some(
        ({ kind }) => kind === Kind.OrderSubmitted || kind === Kind.EffectLanded,
      );
      if (isOwed) report.violation('an order was lost', `order ${message}`);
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
        job: await client.hgetall(`{${STREAM}}:job:${id}`),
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
