import { parseArgs } from 'node:util';
import { invalidOption } from '../options/checks.js';

/** Every option, with its line in `--help`. One with a `value` takes text. */
export const FLAGS = {
  url: {
    type: 'string',
    multiple: true,
    short: 'u',
    value: 'url',
    help: 'redis://[user:password@]host[:port][/db]. Default: $REDIS_URL',
  },
  prefix: { type: 'string', short: 'p', value: 'text', help: 'The app\'s "prefix" option' },
  'channel-prefix': { type: 'string', value: 'text', help: 'The app\'s "channelPrefix" option' },
  cluster: { type: 'boolean', help: 'Each URL is a node of a Cluster' },
  sentinel: {
    type: 'string',
    value: 'name',
    help: 'Each URL is a Sentinel that watches this primary',
  },
  ca: { type: 'string', value: 'file', help: 'Use TLS, and trust the authority in this PEM file' },
  timeout: { type: 'string', value: 'duration', help: 'How long to wait for Redis. Default: 5s' },
  'allow-eviction': { type: 'boolean', help: 'Add or signal even if Redis can evict keys' },
  postgres: {
    type: 'string',
    value: 'url',
    help: "The outbox's database. Default: $REDIS_MESSAGING_POSTGRES_URL",
  },
  schema: { type: 'string', value: 'name', help: 'The Postgres module\'s "schema" option' },
  json: { type: 'boolean', help: 'Print JSON, one value to a line' },
  help: { type: 'boolean', short: 'h', help: 'Show help' },
  version: { type: 'boolean', short: 'v', help: 'Show the version' },

  group: { type: 'string', short: 'g', value: 'name', help: 'The consumer group' },
  filter: {
    type: 'string',
    short: 'f',
    value: 'text',
    help: "Part of a stream's name, a group's name or a state",
  },
  id: { type: 'string', value: 'id', help: "The message's id" },
  all: { type: 'boolean', help: 'Every message that waits in the group' },
  cause: { type: 'string', value: 'id', help: 'Only this cause, from "dlq causes"' },
  limit: { type: 'string', short: 'n', value: 'count', help: 'Show no more than this many' },
  after: { type: 'string', value: 'id', help: 'Start after this dead letter' },
  yes: { type: 'boolean', short: 'y', help: 'Go ahead without asking' },
  unlock: { type: 'boolean', help: 'Also run children whose parent has gone on without them' },
  unsettled: { type: 'boolean', help: 'Only letters with steps to undo, or children that run' },
  signal: {
    type: 'string',
    value: 'name',
    help: 'Only messages that wait for a signal of this name',
  },
  'handler-version': {
    type: 'string',
    value: 'number',
    help: 'Only messages that began under this version',
  },
  undo: { type: 'boolean', help: 'Undo their steps, and cancel their children' },
  'no-undo': {
    type: 'boolean',
    help: 'Leave their steps as they are, and let their children go on',
  },
  suspended: { type: 'boolean', help: 'Take suspended messages, and not waiting retries' },
  channel: { type: 'boolean', short: 'c', help: 'The name is a channel, or a glob of channels' },
  from: { type: 'string', value: 'time', help: 'Start here. Default: the last 10 entries' },
  to: { type: 'string', value: 'time', help: 'Stop here, and exit. Default: follow until Ctrl-C' },
  text: { type: 'boolean', help: 'Send the payload as a string, even if it looks like JSON' },
  replace: { type: 'boolean', help: 'Replace the payload of a signal that was sent before' },
  queue: { type: 'boolean', help: 'The name is a queue that Redis may not hold yet' },
  type: { type: 'string', value: 'name', help: "The message's type, on a stream with types" },
  key: { type: 'string', value: 'key', help: "The message's key" },
  tenant: { type: 'string', value: 'name', help: "The message's tenant" },
  header: {
    type: 'string',
    multiple: true,
    value: 'name=value',
    help: 'A header. Repeat it for more',
  },
  'dedupe-key': {
    type: 'string',
    value: 'key',
    help: 'Add nothing if this key was used in the last hour',
  },
  ttl: { type: 'string', value: 'duration', help: 'Drop the message unrun after this long' },
  'max-length': {
    type: 'string',
    value: 'count',
    help: 'Report an untrimmed stream past this length. Default: 100000',
  },
  port: { type: 'string', value: 'port', help: 'The port on 127.0.0.1. Default: a free one' },
  'read-only': { type: 'boolean', help: 'Show everything, and change nothing' },
} as const;

export type FlagName = keyof typeof FLAGS;

export const COMMON_FLAGS: readonly FlagName[] = [
  'url',
  'prefix',
  'channel-prefix',
  'cluster',
  'sentinel',
  'ca',
  'timeout',
  'allow-eviction',
  'json',
  'help',
  'version',
];

const CONFIG = { options: FLAGS, allowPositionals: true, tokens: true } as const;

export type Flags = ReturnType<typeof parseArgs<typeof CONFIG>>['values'];

export function parseCommandLine(args: string[]): { words: string[]; flags: Flags } {
  const { positionals, values, tokens } = parseOrRefuse(args);
  const seen = new Set<string>();
  for (const token of tokens) {
    if (token.kind !== 'option' || token.value === undefined) continue;
    // The last would win in silence, and "-g a -g b" would act on one group of the two.
    if (seen.has(token.name) && !('multiple' in FLAGS[token.name]))
      throw invalidOption(`--${token.name} is given twice. It takes one value.`);
    seen.add(token.name);
  }
  return { words: positionals, flags: values };
}

/** `undefined` if neither `--undo` nor `--no-undo` is given. */
export function undoOf({ undo, 'no-undo': noUndo }: Flags): boolean | undefined {
  if (undo && noUndo) throw invalidOption('Give --undo or --no-undo, not both.');
  return noUndo ? false : undo;
}

function parseOrRefuse(args: string[]): ReturnType<typeof parseArgs<typeof CONFIG>> {
  try {
    return parseArgs({ ...CONFIG, args });
  } catch (error) {
    const [problem] = (error as Error).message.split(/\.\s/);
    throw invalidOption(
      `${problem}. See --help. An argument that starts with a dash goes after "--", and such a value after "=".`,
    );
  }
}
