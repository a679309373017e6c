import type { CheckedChannel } from '../contracts/channel-contract.js';
import { type Contract, isContract } from '../contracts/contract.js';
import type { SourceContract } from '../contracts/source-contract.js';
import { checkObject, listOf, literal, mustBe, name, text } from '../options/checks.js';

/** The options of `createAsyncApiDocument`. */
export interface AsyncApiOptions {
  /** The app's name. */
  title: string;
  /** The version of the app's messages, such as `'1.0.0'`. */
  version: string;
  /** What the app does, in Markdown. Default: none. */
  description?: string | undefined;
  /** The contracts that the app sends, which no decorator shows. Default: none. */
  sends?: readonly Contract<'stream' | 'queue' | 'channel', never, unknown>[] | undefined;
  /** The `name` of the module's instance to describe. Default: the instance with no name. */
  instance?: string | undefined;
}

export type SentContract = SourceContract | CheckedChannel;

/** The options, checked and filled in. */
export interface DocumentSettings {
  readonly info: { title: string; version: string; description?: string };
  readonly sends: readonly SentContract[];
  readonly instance: string;
}

export const WHERE = 'createAsyncApiDocument';

function sentContract(value: unknown, where: string): SentContract {
  if (['stream', 'queue', 'channel'].some((kind) => isContract(value, kind)))
    return value as SentContract;
  throw mustBe('a contract from defineStream, defineQueue or defineChannel', value, where);
}

const CHECKS = {
  title: literal,
  version: literal,
  description: text,
  sends: listOf(sentContract),
  instance: name,
} as const;

export function checkDocumentOptions(value: unknown): DocumentSettings {
  const { title, version, sends = [], instance = '', ...rest } = checkObject(CHECKS, value, WHERE);
  return {
    info: {
      title: literal(title, `${WHERE}: "title"`),
      version: literal(version, `${WHERE}: "version"`),
      ...rest,
    },
    sends,
    instance,
  };
}
