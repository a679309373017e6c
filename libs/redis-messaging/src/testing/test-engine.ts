import { Engine } from '../engine.js';
import { invalidMessage } from '../errors.js';
import { isObject } from '../options/checks.js';
import { checkModuleOptions, type Settings } from '../options/module-options.js';
import { readMessage } from '../pubsub/channel-matcher.js';
import { asRead, decodeEntry } from '../wire/entry.js';

/** A published message. It is decoded only on demand, so that a codec can't fail the app's call. */
export interface Publication {
  readonly channel: string;
  read(): unknown;
}

/** A pushed job, which is decoded on demand too. */
export interface Push {
  readonly queue: string;
  read(): unknown;
}

/** Where the apps of one test run, and who hears of what they publish and push. */
export interface Sandbox {
  readonly url: string;
  /** Goes before every key and channel, ahead of the app's own prefix. */
  readonly prefix: string;
  notePublished(publication: Publication): void;
  notePushed(push: Push): void;
}

/** The real engine, held inside a sandbox and with no backoff. */
export class TestEngine extends Engine {
  /** Grows with each publish, push and event, which leave no lasting mark on a stream's length. */
  activity = 0;
  hasEnded = false;

  constructor(
    appOptions: unknown,
    sandbox: Sandbox,
    readonly instance: string,
  ) {
    // A named instance has a server of its own in production, so here it gets keys of its own.
    super({
      ...settingsIn(
        { ...sandbox, prefix: sandbox.prefix + (instance && `${instance}:`) },
        appOptions,
      ),
      instance,
    });
    this.runtime.events.subscribe(() => this.activity++);
    this.runtime.ended.onOpen(() => void (this.hasEnded = true));
    this.runtime.recorder = {
      published: (contract, message) => {
        this.activity++;
        sandbox.notePublished({
          channel: contract.name,
          read: () => readMessage({ ...contract, schema: undefined }, message, invalidMessage),
        });
      },
      pushed: ({ keys, contract }, fields) => {
        this.activity++;
        sandbox.notePushed({
          queue: keys.name,
          read: () =>
            decodeEntry(
              this.runtime.cipherOf(keys).decryptEntry(asRead(fields)),
              contract,
              Infinity,
            ).payload,
        });
      },
    };
  }

  /** Makes each `@Repeat`'s due tick. Resolves to 0 if it made one, or else to the ms until the next. */
  async tick(): Promise<number> {
    if (!this.isRunning) return Infinity;
    const ticks = await this.promoter.lookAtDeclared();
    if (!ticks.some(({ lookIn }) => lookIn === 0))
      return Math.min(...ticks.map(({ nextIn }) => nextIn));
    this.activity++;
    return 0;
  }

  /** Makes each repeat skip to its last tick before the clock reaches this skew. */
  leapTo(skew: number): void {
    this.promoter.leapTo = skew;
  }

  /** Moves the clock of schedules, retries and waits, and looks for what has fallen due. */
  setSkew(skew: number): void {
    this.runtime.skew = skew;
    this.promoter.lookIn(0);
    for (const { consumer } of this.consumers.all) consumer?.takeNow();
  }
}

function settingsIn({ url, prefix }: Sandbox, appOptions: unknown): Settings {
  const settings = checkModuleOptions(
    isObject(appOptions)
      ? { ...appOptions, connection: url, pubsubConnection: undefined, replicas: 0 }
      : appOptions,
  );
  return {
    ...settings,
    prefix: prefix + settings.prefix,
    channelPrefix: prefix + (settings.channelPrefix ?? settings.prefix),
    // A test keeps nothing, and its server's policy is not that of production.
    allowEviction: true,
    // On a shared server, a `prefix: false` contract would name another program's real stream.
    foreignPrefix: prefix,
    forced: { backoff: () => 0 },
    // What was added must still be there when the test looks.
    trims: false,
  };
}
