/** Names a stream in stored data, for a process that may have another prefix. */
export type StreamAddress = readonly [name: string, key: string, isQueue: boolean];

/**
 * Every Redis key that belongs to a stream. All of them share its Cluster slot. lua/wire/names.lua
 * knows each helper key's suffix, to refuse a stream that would be named like one.
 */
export class StreamKeys {
  readonly kind: 'stream' | 'queue';
  /** The key that the name stands for, and that senders write to: the stream, or a queue's list. */
  readonly own: string;
  /** The stream itself. For a queue, it is the private one that holds the jobs in progress. */
  readonly stream: string;
  /** For a queue, the list itself. */
  readonly list: string | undefined;
  /** False where a stray brace keeps the helper keys from sharing a slot. */
  readonly shareOneSlot: boolean;
  private readonly base: string;

  constructor(
    /** The name, as handlers see it. */
    readonly name: string,
    prefix: string,
    isQueue: boolean = false,
  ) {
    // The dead letters of "orders" are a stream too, which goes by "{orders}:dlq" under any prefix.
    const [, parent] = (name.endsWith('}:dlq') && /^\{([^{}]+)\}:dlq$/.exec(name)) || [];
    const key = parent === undefined ? prefix + name : new StreamKeys(parent, prefix).deadLetters;
    const hasTag = hasHashTag(key);
    this.shareOneSlot = hasTag || !key.includes('}');
    this.base = hasTag ? `${key}:` : `{${key}}:`;
    this.kind = isQueue ? 'queue' : 'stream';
    this.own = key;
    this.list = isQueue ? key : undefined;
    this.stream = isQueue ? `${this.base}jobs` : key;
  }

  static at([name, key, isQueue]: StreamAddress): StreamKeys {
    return Object.assign(new StreamKeys(key, '', isQueue), { name });
  }

  get address(): StreamAddress {
    return [this.name, this.own, this.kind === 'queue'];
  }

  /** A stream of every group's dead letters. */
  get deadLetters(): string {
    return `${this.base}dlq`;
  }

  /** The same, as a stream that a group can read. Its name has no prefix, as no name has. */
  get deadLetterKeys(): StreamKeys {
    return StreamKeys.at([new StreamKeys(this.name, '').deadLetters, this.deadLetters, false]);
  }

  /** A hash of the number of dead letters, by group. */
  get deadLetterCounts(): string {
    return `${this.base}dlq-counts`;
  }

  /** An expiring hash of the number of dead letters, by version and group. See lua/wire/letter_versions.lua. */
  get deadLetterVersions(): string {
    return `${this.base}dlq-versions`;
  }

  /** A hash of the letters that retention spares: those that hold an ordered key, and unsettled ones. */
  get keptLetters(): string {
    return `${this.base}dlq-keeps`;
  }

  /** A hash of the letters of children that only their parent may redrive. */
  get lockedLetters(): string {
    return `${this.base}dlq-holds`;
  }

  /** A stream of a group's messages that were redriven or woken. */
  redriven(group: string): string {
    return `${this.base}redriven:${group}`;
  }

  /** A sorted set of a group's waiting retries, by due time. */
  retries(group: string): string {
    return `${this.base}retries:${group}`;
  }

  /** A hash of the failures, crashes and step results of a group's unfinished messages. */
  attempts(group: string): string {
    return `${this.base}history:${group}`;
  }

  /** A hash of the key of each entry that is first in line for its key, in an ordered group. */
  heads(group: string): string {
    return `${this.base}heads:${group}`;
  }

  /** A hash of each busy key's last entry, and of the entry that waits behind each other one. */
  chains(group: string): string {
    return `${this.base}chains:${group}`;
  }

  /** A string that exists while a group is paused. */
  paused(group: string): string {
    return `${this.base}paused:${group}`;
  }

  /** A hash of how many entries were removed before they were read, by group. */
  get lost(): string {
    return `${this.base}lost`;
  }

  /** A sorted set of the entries that a group's reads must pass over. See lua/store/skipped.lua. */
  skipped(group: string): string {
    return `${this.base}spared:${group}`;
  }

  /** An empty, expiring stream that exists only while a group may read outside a script. See lua/store/bulk_reads.lua. */
  bulkReads(group: string): string {
    return `${this.base}bulk-reads:${group}`;
  }

  /** An expiring count of the entries that a group has read, while a deleted entry keeps Redis from counting. */
  readCount(group: string): string {
    return `${this.base}read-count:${group}`;
  }

  /** A hash of the last id that each removed group had read. */
  get removedGroups(): string {
    return `${this.base}removed-groups`;
  }

  /** An expiring sorted set of the types that a group's contracts lack, by when the wait for each began. */
  unknownTypes(group: string): string {
    return `${this.base}unknown-types:${group}`;
  }

  /** An expiring list of when a rate-limited group's latest runs started. */
  starts(group: string): string {
    return `${this.base}starts:${group}`;
  }

  /** An expiring hash of what each of a group's consumers last said of its work. See `Activity`. */
  activity(group: string): string {
    return `${this.base}activity:${group}`;
  }

  /** An expiring sorted set of the types that a group has methods for, by when a process with one was last seen. */
  handledTypes(group: string): string {
    return `${this.base}types:${group}`;
  }

  /** A sorted set of the entries that wait in a group's queues. See lua/states/queued.lua. */
  queues(group: string): string {
    return `${this.base}lines:${group}`;
  }

  /** A sorted set of the order in which one priority's queues are served. */
  roundRobin(group: string, priority: string): string {
    return `${this.base}turns:${group}:${priority}`;
  }

  /** A hash of what the queues were built for, and how often each priority has been passed over. */
  queueState(group: string): string {
    return `${this.base}line-state:${group}`;
  }

  /** An expiring string that says that some consumer takes from the group's queues. */
  queuesInUse(group: string): string {
    return `${this.base}lines-in-use:${group}`;
  }

  /** An expiring sorted set of each consumer's rules for the queues, by when it booted. */
  rules(group: string): string {
    return `${this.base}rules:${group}`;
  }

  /** An expiring sorted set of the messages that wait for a process that has their type. */
  forType(group: string): string {
    return `${this.base}for-type:${group}`;
  }

  /** A hash of the messages that run under a limit for their key. */
  slots(group: string): string {
    return `${this.base}slots:${group}`;
  }

  /** An expiring hash of how many batches each consumer may run under a `globalConcurrency`. */
  batchSlots(group: string): string {
    return `${this.base}batch-slots:${group}`;
  }

  /** A hash that exists while a group's breaker is open. See lua/store/breaker.lua. */
  tripped(group: string): string {
    return `${this.base}tripped:${group}`;
  }

  /** An expiring string of how a group's latest runs ended, while its breaker is closed. */
  latestRuns(group: string): string {
    return `${this.base}latest-runs:${group}`;
  }

  /** `starts`, for one key. */
  keyStarts(group: string, key: string): string {
    return `${this.base}key-starts:${group.length}:${group}:${key}`;
  }

  /** A hash of a group's suspended messages, by id. */
  suspended(group: string): string {
    return `${this.base}suspended:${group}`;
  }

  /** A sorted set of when each of them is due. */
  timers(group: string): string {
    return `${this.base}wakes:${group}`;
  }

  /** A sorted set with a signal and an id, for each signal that one of them waits for. See also lua/wire/versions.lua. */
  waiters(group: string): string {
    return `${this.base}waiters:${group}`;
  }

  /** A list of the signals that have come, and whose waiters have yet to be woken. */
  notifications(group: string): string {
    return `${this.base}signalled:${group}`;
  }

  /** An expiring stream that ends the blocking reads of a group's consumers. */
  interrupts(group: string): string {
    return `${this.base}woken:${group}`;
  }

  /** A hash of where each message is that has left the stream. See lua/store/moved.lua. */
  moved(group: string): string {
    return `${this.base}moved:${group}`;
  }

  /** A hash of the steps that a group has undone. See lua/store/generations.lua. */
  generations(group: string): string {
    return `${this.base}generations:${group}`;
  }

  /** A hash of what makes a group's step keys unique. See lua/store/salts.lua. */
  salts(group: string): string {
    return `${this.base}salts:${group}`;
  }

  /** An expiring hash with a signal's time and payload. */
  signal(signal: string): string {
    return `${this.base}signal:${signal}`;
  }

  /** A hash with a job's state. It expires once the job has ended. */
  job(id: string): string {
    return `${this.base}job:${id}`;
  }

  /** Goes before a job's own id, in the name of a string with its entry's id. See lua/wire/own_ids.lua. */
  get ownIdPrefix(): string {
    return `${this.base}own-id:`;
  }

  /** A sorted set of a group's jobs that have not ended. */
  openJobs(group: string): string {
    return `${this.base}unended:${group}`;
  }

  /** An expiring stream of the changes to the jobs that one process watches. */
  changes(watcher: string): string {
    return `${this.base}changes:${watcher}`;
  }

  /** A hash of the ids and outcomes of the children that one step of a parent has in this stream. */
  childSet(token: string): string {
    return `${this.base}children:${token}`;
  }

  /** A hash of what a group has yet to tell the parents and children of its messages. */
  crossSlotEvents(group: string): string {
    return `${this.base}notices:${group}`;
  }

  /** An expiring sorted set of the messages that wait for a consumer of a higher version, by that version. */
  forNewer(group: string): string {
    return `${this.base}for-newer:${group}`;
  }

  /** A hash of the journal lines that came for a message while it was a dead letter with running or failed children. */
  lateLines(group: string): string {
    return `${this.base}late-lines:${group}`;
  }

  /** A hash of the entries that wait for their time, by schedule id. */
  get scheduled(): string {
    return `${this.base}scheduled`;
  }

  /** An expiring string with the token of the outbox that last scheduled with a `dedupeKey`, a `debounceKey` or an `id` here. */
  get outboxToken(): string {
    return `${this.scheduled}:outbox`;
  }

  /** An expiring string with the id that the first write with this `dedupeKey` got. */
  dedupe(write: 'add' | 'schedule' | 'submit', dedupeKey: string): string {
    return `${this.base}dedupe:${write}:${dedupeKey}`;
  }

  /** An expiring stream that a process adds to, to end its own blocking read. */
  readerInterrupts(reader: string): string {
    return `${this.base}wake:${reader}`;
  }

  /** An expiring string with the ids of a producer's last batch. */
  receipt(producer: string): string {
    // "orders" and "{orders}" have one base, and neither may take the other's receipt for its own.
    const mark = this.own.endsWith('}') ? '.tagged' : '';
    return `${this.base}receipt:${producer}${this.list ? '.list' : ''}${mark}`;
  }
}

/** A sorted set of when each scheduled entry is due, for every stream of the app. */
export function scheduleIndexKey(prefix: string): string {
  return `${prefix}redis-messaging:timetable`;
}

/** An expiring string that names the process which is moving a backlog of due rows. */
export function backlogLeaseKey(prefix: string): string {
  return `${prefix}redis-messaging:timetable-lease`;
}

/** A hash of the tokens of the outboxes whose rows are for this Redis. */
export function outboxTokensKey(prefix: string): string {
  return `${prefix}redis-messaging:outboxes`;
}

/** An expiring hash of what processes with no Postgres module ask about an outbox, and the answers. */
export function outboxLookupsKey(prefix: string, token: string): string {
  return `${outboxTokensKey(prefix)}:${token}`;
}

/** What goes before a `@Repeat`'s name in that of its private stream. */
export const REPEAT_STREAM_PREFIX = 'redis-messaging:repeat:';

/** The field of a stream's scheduled entries that holds a repeat's schedule id. */
export function repeatField(name: string): string {
  return `repeat:${name}`;
}

/** The same for the message that waits under a `debounceKey`. */
export function debounceField(debounceKey: string): string {
  return `debounce:${debounceKey}`;
}

/** The same for a schedule that has an id of its own. */
export function ownIdField(id: string): string {
  return `id:${id}`;
}

/** The id in such a field. It is `undefined` for any other. */
export function ownIdIn(field: string | undefined): string | undefined {
  const start = ownIdField('');
  return field?.startsWith(start) ? field.slice(start.length) : undefined;
}

/** On a Cluster, an app publishes and subscribes on this name's node, so that counts are whole. */
export function pubsubRoutingKey(prefix: string): string {
  return `${prefix}redis-messaging:channels`;
}

export function hasHashTag(key: string): boolean {
  return /^[^{]*\{[^}]+\}/.test(key);
}

/** Makes text match only itself in a Redis glob. */
export function escapeGlob(text: string): string {
  return text.replace(/[\\*?[\]]/g, '\\$&');
}

export function isGlob(name: string): boolean {
  return /[*?[]/.test(name);
}

/** What a stream's encrypted values are bound to. A dead letter is a copy, so it shares its stream's. */
export function scopeOf({ deadLetters }: StreamKeys): string {
  return deadLetters.replace(/(:dlq)+$/, '');
}
