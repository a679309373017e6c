import { detached } from '../async/context.js';
import { finishAll } from '../async/finish-all.js';
import { decryptedSizeOf, hasCiphertext, withoutCiphertexts } from '../encryption/ciphertext.js';
import {
  CANCEL_CHILDREN,
  CLOSE_EVENT,
  DELIVER_OUTCOMES,
  READ_EVENTS,
  READ_OUTCOMES,
} from '../redis/scripts.generated.js';
import type { Runtime } from '../runtime.js';
import { GroupStore } from '../store/group-store.js';
import type { Failure } from '../wire/failure.js';
import { pairsOf } from '../wire/fields.js';
import type { ChildOutcome } from '../wire/job.js';
import type { ChildSet } from '../wire/journal-lines.js';
import { scopeOf, StreamKeys } from '../wire/keys.js';
import { excerpt } from '../wire/redact.js';
import { type ParentAddress, storeOfSet } from './child-jobs.js';

/** Every outcome goes into the parent's journal, so a child's error is cut to this many characters. */
const LONGEST_CHILD_ERROR = 300;
/** Past this many, the errors of a set's children keep only their name. */
const DETAILED_ERRORS = 200;
const BYTES_PER_CALL = 2 ** 20;
/** With a set's token, it names the event that the set is complete. */
const ENDED = 'ended:';

type Event = [name: string, value: string];

/**
 * Carries out what a group's scripts have left for another stream, which on a Cluster they can't
 * write to: that a parent's children have all ended, or that a parent has cancelled its children.
 * Any process can do so, any number of times. An event is deleted only once replicas have its effect.
 */
export async function relayEvents(runtime: Runtime, store: GroupStore): Promise<void> {
  const { writer } = runtime.redis;
  for (
    let events;
    (events = pairsOf(await store.run<string[]>(READ_EVENTS, [], writer))).length > 0;
  ) {
    const close = (event: Event): Promise<unknown> => store.run(CLOSE_EVENT, event, runtime.redis);
    const ends = events.filter(([name]) => name.startsWith(ENDED));
    const cancels = events.filter(([name]) => !name.startsWith(ENDED));
    await finishAll([
      deliverAll(runtime, store, ends, close),
      ...cancels.map((event) => cancelChildren(runtime, store, event[1]).then(() => close(event))),
    ]);
  }
}

/** Each delivery copies the parent's journal, so the sets of one parent go together. */
async function deliverAll(
  runtime: Runtime,
  store: GroupStore,
  events: readonly Event[],
  close: (event: Event) => Promise<unknown>,
): Promise<void> {
  const calls: { parent: string; bytes: number; args: string[]; events: Event[] }[] = [];
  const gather = async (event: Event): Promise<unknown> => {
    const token = event[0].slice(ENDED.length);
    const set = await readOutcomes(runtime, store, token);
    if (!set) return close(event);
    const { parent, members } = set;
    let call = calls.find((each) => each.parent === parent && each.bytes < BYTES_PER_CALL);
    if (!call) calls.push((call = { parent, bytes: 0, args: [], events: [] }));
    call.bytes += members.length;
    call.args.push(token, members);
    return call.events.push(event);
  };
  await finishAll(events.map(gather)).finally(() =>
    finishAll(
      calls.map(async ({ parent, args, events: own }) => {
        await deliver(runtime, parent, args);
        await finishAll(own.map(close));
      }),
    ),
  );
}

/** `args` has each set's token and members. */
function deliver(runtime: Runtime, parent: string, args: readonly string[]): Promise<void> {
  const [stream, group, id] = JSON.parse(parent) as ParentAddress;
  const parentStore = new GroupStore(runtime, StreamKeys.at(stream), group);
  return parentStore.run(DELIVER_OUTCOMES, [id, ...args], runtime.redis.writer);
}

/** A complete set's `ParentAddress` and the members of its journal line, as JSON, unless it is gone. */
async function readOutcomes(
  runtime: Runtime,
  store: GroupStore,
  token: string,
): Promise<{ parent: string; members: string } | undefined> {
  // As JSON, so that a result is passed on unparsed. Its id comes first.
  const outcomes: string[] = [];
  let errors = 0;
  let room = runtime.settings.maxMessageBytes;
  for (;;) {
    const [parent, total, page] = await store.run<[string | null, number, string[]]>(
      READ_OUTCOMES,
      [token, outcomes.length],
      runtime.redis,
    );
    if (parent === null) return undefined;
    for (const json of page) {
      if (json.startsWith(',"result":', json.indexOf(','))) {
        room -= decryptedSizeOf(json) - json.indexOf(',');
        outcomes.push(room >= 0 ? json : `${json.slice(0, json.indexOf(','))}}`);
      } else if (hasCiphertext(json) && errors < DETAILED_ERRORS) {
        // This process may lack the key, so an encrypted error is passed on uncut.
        errors++;
        outcomes.push(json);
      } else {
        const { error, ...outcome } = JSON.parse(withoutCiphertexts(json)) as ChildOutcome;
        outcomes.push(JSON.stringify({ ...outcome, error: error && brief(error, ++errors) }));
      }
    }
    if (outcomes.length < total) continue;

    const scope = outcomes.some(hasCiphertext)
      ? `,"scope":${JSON.stringify(scopeOf(store.keys))}`
      : '';
    const members = `"outcomes":[${outcomes.join()}],"bytes":${runtime.settings.maxMessageBytes - room}${room < 0 ? ',"isTooLarge":true' : ''}${scope}`;
    return { parent, members };
  }
}

function brief({ name, message, cause }: Failure, count: number): Failure {
  if (count > DETAILED_ERRORS) return { name, message: 'See its own error.' };
  return {
    name,
    message: excerpt(message, LONGEST_CHILD_ERROR),
    cause: cause && excerpt(cause, LONGEST_CHILD_ERROR),
  };
}

/** The event has the parent's id and the set's line. */
async function cancelChildren(runtime: Runtime, store: GroupStore, event: string): Promise<void> {
  const at = event.indexOf(' ');
  const set = JSON.parse(event.slice(at)) as ChildSet;
  const parent: ParentAddress = [store.keys.address, store.name, event.slice(0, at)];
  const children = storeOfSet(runtime, set);
  const head = [set.children, set.total, JSON.stringify(parent)];
  for (let from: number | null = 0; from !== null;) {
    from = await children.run<number | null>(
      CANCEL_CHILDREN,
      [...head, from],
      runtime.redis.writer,
    );
  }
  // Their group may have no consumer to do this.
  await deliverIfEnded(runtime, children, set.children);
}

async function deliverIfEnded(runtime: Runtime, store: GroupStore, token: string): Promise<void> {
  const key = store.keys.crossSlotEvents(store.name);
  if (!(await runtime.redis.call(key, 'hexists', [key, ENDED + token]))) return;
  const set = await readOutcomes(runtime, store, token);
  if (set) await deliver(runtime, set.parent, [token, set.members]);
}

/** Relays the events that this process's own scripts leave or find, one group's at a time. */
export class EventRelay {
  /** For each group that is being relayed, whether more events have come since it last looked. */
  private readonly isStale = new Map<string, boolean>();

  constructor(private readonly runtime: Runtime) {}

  readonly relaySoon = (keys: StreamKeys, group: string): void => {
    const isRunning = this.isStale.has(keys.crossSlotEvents(group));
    this.isStale.set(keys.crossSlotEvents(group), true);
    if (!isRunning) void this.runtime.writes.during(detached(() => this.relay(keys, group)));
  };

  /** What fails here is found again by the group's next sweep. */
  private async relay(keys: StreamKeys, group: string): Promise<void> {
    const store = new GroupStore(this.runtime, keys, group);
    const key = keys.crossSlotEvents(group);
    while (this.isStale.get(key)) {
      this.isStale.set(key, false);
      await relayEvents(this.runtime, store).catch((error) =>
        store.reportError('telling parents and children', error),
      );
    }
    this.isStale.delete(key);
  }
}
