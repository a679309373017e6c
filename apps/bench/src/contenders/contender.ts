import type { Order } from '../order.js';

export const GROUP = 'bench';

/** What a contender may be tuned with. An unset one keeps the contender's default. */
export interface Settings {
  concurrency?: number;
  ordered?: boolean;
  /** Makes the handler a batch handler of this size. */
  batchSize?: number;
  /** Whether each job is submitted with the order's id. */
  ownIds?: boolean;
  /** A number is how many finished jobs BullMQ keeps. */
  removeOnComplete?: boolean | number;
  autoPipelining?: boolean;
  channels?: number;
  replicas?: number;
  isEncrypted?: boolean;
  /** Results that each message stores before its handler is called. */
  steps?: number;
  /** Streams that the messages are spread over, each with a handler of its own. */
  handlers?: number;
  /** Whether the messages have three priorities, in turn. */
  priorities?: boolean;
  /** Keys that the messages are spread over, and that take turns. */
  fairKeys?: number;
  /** The starts a second that each key is limited to. */
  keyRate?: number;
}

export interface Setup {
  host: string;
  port: number;
  /** The stream, queue or channel. */
  name: string;
  count: number;
  settings: Settings;
}

/** Where parents go. Their children go to `name`. */
export const parentsOf = ({ name }: Setup): string => `${name}-parents`;

export type Handler = (order: Order) => Promise<void>;

export interface Closable {
  close(): Promise<void>;
}

export interface Sender extends Closable {
  /** Resolves to the reply, where the contender is one that answers. */
  send(order: Order): Promise<unknown>;
  /** How many delivered messages Redis has no acknowledgement for. */
  unacknowledged(): Promise<number>;
}

export interface Contender {
  sender(setup: Setup): Promise<Sender>;
  /** Resolves once nothing that is sent can be missed. */
  receiver(setup: Setup, handle: Handler): Promise<Closable>;
}

export const nothingToAcknowledge = (): Promise<number> => Promise.resolve(0);
