import { hash } from 'node:crypto';
import { isPending } from '../async/eventually.js';
import type { StreamHandlerDefinition } from '../consumer/handler-definition.js';
import type { Delivery } from '../store/delivery.js';
import { isRepeatedRow, outboxRowIn } from '../wire/entry.js';
import type { Journal } from '../wire/journal.js';
import type { Salts } from '../wire/salts.js';
import { saveLines, type WorkflowHost } from './host.js';

interface Identity {
  /** Names the message within its group. Copies of one message have the same subject. */
  readonly subject: string;
  /** What distinguishes the message from every other message, on any server. */
  readonly scope: readonly string[];
  /** Another entry has had this identity, and may have finished. */
  readonly isReplay: boolean;
}

/** Makes one message's step keys and inbox keys. They must be the same in every run, in any process. */
export class StepKeys {
  private known: Identity | undefined;
  private loading: Promise<void> | undefined;
  private jsonStart: string | undefined;

  constructor(
    private readonly host: WorkflowHost,
    private readonly handler: StreamHandlerDefinition,
    private readonly delivery: Delivery,
    private readonly journal: Journal,
  ) {}

  get identity(): Identity {
    if (this.known) return this.known;
    throw new Error("A step's key was needed before its salt had been loaded.");
  }

  /**
   * Loads the identity, which the other members need. Returns `undefined` if there is no need to
   * wait.
   */
  load(): Promise<void> | undefined {
    if (this.known) return undefined;
    return (this.loading ??= this.identify());
  }

  /** A step's idempotency key. It changes each time that the step has been undone. */
  keyOf(name: string): string {
    const generation = this.journal.generationOf(name);
    // The JSON of one array: the scope, the name and any generation.
    this.jsonStart ??= JSON.stringify(this.identity.scope).slice(0, -1);
    const json = `${this.jsonStart},${JSON.stringify(name)}${generation === 0 ? '' : `,${generation}`}]`;
    return hash('sha256', json).slice(0, 32);
  }

  private identify(): Promise<void> | undefined {
    const { delivery, journal } = this;
    // A child is identified by its place under its parent, which includes the parent's key. Its id
    // would not do, since a replay of the parent gives the child a new id.
    const [place, mark] = delivery.job?.parent?.split(' ') ?? [];
    if (place !== undefined) this.setIdentity(place, mark === 'replay');
    else if (journal.salt !== undefined) this.useSalt(journal.salt);
    if (this.known) return undefined;
    const salts = this.host.saltsFor(delivery);
    return isPending(salts) ? salts.then((each) => this.choose(each)) : this.choose(salts);
  }

  private choose(salts: Salts): Promise<void> | undefined {
    const { host, delivery, journal } = this;
    const salt = salts.reusedOf(delivery.id, delivery.isRedriven);
    if (salt === undefined) {
      this.useSalt(salts.firstOf(delivery.id));
      return undefined;
    }
    // The id has been used before. Once the message leaves its stream, only this line distinguishes
    // it from the earlier message with that id.
    const line = JSON.stringify({ salt });
    return saveLines(host, delivery, `${line}\n`).then(() => {
      journal.add(line);
      this.useSalt(salt);
    });
  }

  private useSalt(salt: string): void {
    const { id, fields } = this.delivery;
    // A dead letter has the fields of its message, but is a message of its own.
    const row = salt && this.handler.kind !== 'dead-letter' && outboxRowIn(fields);
    if (row) this.setIdentity(`row:${row}`, isRepeatedRow(fields));
    else this.setIdentity(id, false, salt && `${salt}:`);
  }

  private setIdentity(subject: string, isReplay: boolean, salt: string = ''): void {
    const { instance, source, group } = this.handler;
    const stream = instance ? JSON.stringify([instance, source.keys.stream]) : source.keys.stream;
    this.known = { subject, scope: [stream, group, salt + subject], isReplay };
  }
}
