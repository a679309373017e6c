import { Observable, Subject, type Subscriber } from 'rxjs';
import { inSubscribersContext } from './async/context.js';
import { Latch } from './async/latch.js';
import { WaitGroup } from './async/wait-group.js';
import type { CheckedChannel } from './contracts/channel-contract.js';
import type { SourceContract } from './contracts/source-contract.js';
import type { Source } from './contracts/source.js';
import { Cipher, type Place } from './encryption/cipher.js';
import { Keyring } from './encryption/keyring.js';
import type { MessagingEvent, Report } from './events.js';
import { invalidOption } from './options/checks.js';
import { Features } from './options/features.js';
import type { Settings } from './options/module-options.js';
import type { OutboxHooks } from './outbox-hooks.js';
import { isOutage } from './redis/call-error.js';
import { RetryingClient } from './redis/retrying-client.js';
import { adviceOf } from './redis/server-check.js';
import { Server } from './redis/server.js';
import type { Telemetry } from './telemetry-hooks.js';
import type { Fields, Written } from './wire/fields.js';
import { StreamKeys } from './wire/keys.js';

/** Hears of the writes that leave nothing in Redis to read back, once they have succeeded. */
export interface Recorder {
  published(contract: CheckedChannel, message: Written): void;
  pushed(source: Source, fields: Fields): void;
}

/** What every part of one engine shares. */
export class Runtime {
  private readonly reported = new Subject<MessagingEvent>();
  readonly events: Observable<MessagingEvent> = this.reported.pipe(inSubscribersContext);
  readonly report: Report = (event, context) => {
    this.log?.(event, context);
    this.reported.next(event);
  };
  /** Hears each event first, with the context of the run that it is about. */
  log: Report | undefined;
  readonly features: Features;
  private readonly keyring: Keyring;
  readonly server: Server;
  /** The same as `server`, unless `pubsubConnection` is set. */
  readonly pubsubServer: Server;
  /** `server`, for calls whose caller waits for the answer. */
  readonly redis: RetryingClient;
  /** Writes that have yet to settle. Shutdown waits for them. */
  readonly writes = new WaitGroup();
  /** Opens once the handlers have stopped, which ends Observables and live replays. */
  readonly ended = new Latch();
  /** Set during the boot, where the app has registered an OpenTelemetry SDK. */
  telemetry: Telemetry | undefined;
  /** Set where the app has the Postgres module. */
  outbox: OutboxHooks | undefined;
  /** Set by the testing module. */
  recorder: Recorder | undefined;
  /** The ms that schedules, retries and waits are ahead of Redis's clock. Only the testing module moves it. */
  skew = 0;
  /** When any group of this app last had a worker of format 2, which may join the groups that it makes next. */
  olderWorkerSeenAt = 0;
  /** Hears that a script has left cross-slot events in a group. */
  onCrossSlotEvents: ((keys: StreamKeys, group: string) => void) | undefined;

  constructor(readonly settings: Settings) {
    const { connection, pubsubConnection, replicas, sendTimeout } = settings;
    this.features = new Features(settings);
    this.keyring = new Keyring(settings.encryption);
    this.server = new Server(connection, this.report, replicas);
    this.pubsubServer = pubsubConnection
      ? new Server(pubsubConnection, this.report, 0)
      : this.server;
    this.redis = new RetryingClient(this.server, sendTimeout);
  }

  get servers(): Server[] {
    return [...new Set([this.server, this.pubsubServer])];
  }

  prefixOf(contract: { readonly prefix?: boolean }): string {
    return contract.prefix === false ? this.settings.foreignPrefix : this.settings.prefix;
  }

  /** Whether `channelPrefixOf` will answer. */
  get canUseChannels(): boolean {
    return this.settings.channelPrefix !== undefined || !this.pubsubServer.settings.options.db;
  }

  /** Throws on a database other than 0 with no `channelPrefix`, since Redis's channels have no database. */
  channelPrefixOf(contract: { readonly prefix?: boolean }): string {
    const { channelPrefix, prefix, foreignPrefix } = this.settings;
    if (!this.canUseChannels) refuseSharedChannels(this.pubsubServer, contract);
    return contract.prefix === false ? foreignPrefix : (channelPrefix ?? prefix);
  }

  sourceOf(contract: SourceContract<never>): Source {
    const keys = new StreamKeys(contract.name, this.prefixOf(contract), contract.kind === 'queue');
    if (this.server.isCluster && !keys.shareOneSlot) {
      throw invalidOption(
        `"${contract.name}" can't be used on a Cluster: it has a '}' that closes no hash tag, so its helper keys would land on other nodes. Rename it.`,
      );
    }
    return { keys, contract };
  }

  /** Encrypts and decrypts what is stored for a stream, or under another scope. */
  cipherOf(place: Place): Cipher {
    return new Cipher(this.keyring, place);
  }

  /**
   * An Observable that completes at shutdown, so that an open response doesn't block it. It calls
   * each observer in the context in which that one subscribed.
   */
  untilEnd<T>(start: (subscriber: Subscriber<T>) => void): Observable<T> {
    return new Observable<T>((subscriber) => {
      subscriber.add(this.ended.onOpen(() => subscriber.complete()));
      if (!subscriber.closed) start(subscriber);
    }).pipe(inSubscribersContext);
  }

  /** Reports an error of background work. An outage already has its own event. */
  reportError(during: string, error: unknown): void {
    if (!isOutage(error)) this.report({ type: 'error', during, error });
  }
}

function refuseSharedChannels(server: Server, contract: { readonly prefix?: boolean }): never {
  const { db } = server.settings.options;
  const { place, giveChannelPrefix } = adviceOf(server);
  const exception =
    contract.prefix === false
      ? ' A channel with "prefix: false" is shared whatever that is set to.'
      : '';
  throw invalidOption(
    `Redis's channels belong to no database, so although ${place} has database ${db}, apps on every other database of that server would hear and send the same broadcasts. ${giveChannelPrefix}${exception}`,
  );
}
