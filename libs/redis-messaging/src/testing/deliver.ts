import type { Outcome } from '../consumer/execute/outcome.js';
import type { DeclaredHandler, StreamHandlerDefinition } from '../consumer/handler-definition.js';
import { sourceContract, type SourceContract } from '../contracts/source-contract.js';
import { Source } from '../contracts/source.js';
import type { Engine } from '../engine.js';
import { InstanceOption } from '../nest/instances.js';
import {
  checkObject,
  invalidOption,
  isObject,
  mustBe,
  name,
  wholeNumber,
} from '../options/checks.js';
import { entryId } from '../options/position.js';
import { checkAddOptions, keyText } from '../options/write-options.js';
import type { DeadLetterReason } from '../wire/dead-letter.js';
import { asRead, encodeEntry } from '../wire/entry.js';
import { stringifyJson } from '../wire/stringify-json.js';
import { type CompiledApp, openOffline } from './offline-app.js';
import { OfflineMessage } from './offline-message.js';

/** The options of `deliver`. */
export interface DeliverOptions extends InstanceOption {
  /** Which handler gets it. Default: the stream's only one. */
  group?: string;
  /** As `ctx.attempt`. Default: 1. */
  attempt?: number;
  /** As `ctx.id`. Default: a new id. */
  id?: string;
  key?: string;
  headers?: Readonly<Record<string, string>>;
  /** The outcomes of steps and waits that earlier runs stored, by name. Default: none. */
  steps?: Readonly<Record<string, unknown>>;
}

type Verdict =
  /** `result` is what the handler returned, where it returned anything. */
  | { readonly status: 'acknowledged'; readonly result?: unknown }
  /** It has reached waits that `steps` has no outcome for. */
  | { readonly status: 'suspended'; readonly waits: string[] }
  | { readonly status: 'retry'; readonly error: unknown; readonly delay: number }
  | { readonly status: 'dead-letter'; readonly error: unknown; readonly reason: DeadLetterReason };

/** What would become of the message, the results of its steps so far, and the steps that were undone, if any. */
export type DeliveryOutcome = Verdict & {
  readonly steps: Record<string, unknown>;
  readonly undone?: string[];
};

function stepLines(value: unknown, where: string): string {
  if (!isObject(value)) throw mustBe('an object of results, by step', value, where);
  return Object.entries(value)
    .map((step) => `${stringifyJson(step[1] === undefined ? [step[0]] : step, Infinity, 'step')}\n`)
    .join('');
}

const CHECKS = {
  group: name,
  instance: name,
  attempt: wholeNumber(1),
  id: entryId,
  key: (key: unknown) => key,
  headers: (headers: unknown) => headers,
  steps: stepLines,
} as const;

let deliveries = 0;

/**
 * Runs one message through a stream or queue handler's real call chain, with no Redis: the wire format, the
 * schema, the enhancers and the retry rules. A batch handler gets a batch of one.
 */
export async function deliver<Input = unknown>(
  app: CompiledApp,
  stream: string | SourceContract<Input>,
  payload: NoInfer<Input>,
  options: DeliverOptions = {},
): Promise<DeliveryOutcome> {
  const {
    group,
    instance,
    attempt = 1,
    id,
    steps = '',
    ...rest
  } = checkObject(CHECKS, options, 'deliver');
  const { key, headers } = checkAddOptions(rest);
  const contract = sourceContract(stream, 'deliver: the stream');
  const { engine, streams } = await openOffline(app, instance);
  const handler = findHandler(engine, streams, contract.name, group);

  if (handler.kind === 'queue' && (key !== undefined || headers !== undefined)) {
    throw invalidOption(`deliver: a job of "${contract.name}" has no "key" and no "headers".`);
  }

  const format: Source['contract'] =
    typeof stream === 'string' ? handler.source.contract : contract;
  // A result that the contract describes is checked as a job's is.
  const job = handler.source.contract.result && { group: handler.group };
  const fields = asRead(
    encodeEntry(
      {
        payload,
        key: key ?? (format.key && keyText(format.key(payload as never), 'deliver: the key')),
        headers,
        job,
      },
      format,
      engine.runtime.settings.maxMessageBytes,
    ),
  );
  const message = new OfflineMessage(
    engine,
    handler,
    id ?? `${Date.now()}-${deliveries++}`,
    fields,
    steps,
  );

  const outcome = await message.run(attempt - 1);
  const undone = outcome.next === 'dead-letter' ? await message.undo(outcome) : undefined;
  // Where all went well, the test gets the error as it was thrown.
  const verdict = verdictOn(
    undone?.next === 'dead-letter' && message.journal.undoable(false).length === 0
      ? outcome
      : (undone ?? outcome),
    message,
  );
  const names = message.journal.undoable(true).map((step) => step.name);
  return {
    ...verdict,
    steps: message.journal.results(),
    ...(names.length > 0 && { undone: names }),
  };
}

function findHandler(
  { consumers }: Engine,
  handlers: readonly DeclaredHandler[],
  stream: string,
  group: string | undefined,
): StreamHandlerDefinition {
  for (const each of handlers) if (each.kind !== 'dead-letter') consumers.register(each);
  const all = consumers.all.map(({ handler }) => handler);
  const [handler, rival] = all.filter(
    (each) => each.source.keys.name === stream && each.group === (group ?? each.group),
  );
  if (handler && !rival) return handler;

  const known = all.map((each) => `"${each.source.keys.name}" (group "${each.group}")`);
  const fault = handler
    ? `"${stream}" has several handlers, so name a "group"`
    : `no handler takes "${stream}"${group === undefined ? '' : ` in the group "${group}"`}`;
  throw invalidOption(`deliver: ${fault}. The module handles ${known.join(', ') || 'no stream'}.`);
}

function verdictOn(outcome: Outcome, message: OfflineMessage): Verdict {
  if (outcome.next === 'pass-on') return verdictOn(outcome.otherwise, message);
  const { returned } = message;
  if (outcome.next === 'suspend')
    return {
      status: 'suspended',
      waits: outcome.waits.map((wait) => JSON.parse(wait.name) as string),
    };
  if (!('error' in outcome))
    return { status: 'acknowledged', ...(returned !== undefined && { result: returned }) };
  return outcome.next === 'retry'
    ? { status: 'retry', error: outcome.error, delay: outcome.delay }
    : { status: 'dead-letter', error: outcome.error, reason: outcome.reason };
}
