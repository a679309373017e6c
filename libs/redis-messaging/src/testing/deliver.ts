import { performance } from 'node:perf_hooks';
import { whenComplete } from '../async/completion.js';
import { within } from '../async/timers.js';
import { Invoker } from '../consumer/execute/invoker.js';
import { outcomeOf } from '../consumer/execute/outcome.js';
import { Run } from '../consumer/execute/run.js';
import type { StreamHandlerDefinition } from '../consumer/handler-definition.js';
import { sourceContract, type SourceContract } from '../contracts/source-contract.js';
import { RedisMessagingError } from '../errors.js';
import { defineHandler } from '../nest/definitions.js';
import {
  checkObject,
  invalidOption,
  isObject,
  mustBe,
  name,
  wholeNumber,
} from '../options/checks.js';
import { entryId } from '../options/position.js';
import { checkAddOptions } from '../options/write-options.js';
import { Delivery } from '../store/delivery.js';
import type { DeadLetterReason } from '../wire/dead-letter.js';
import { encodeEntry } from '../wire/entry.js';
import { bytesOf } from '../wire/fields.js';
import { parseJson } from '../wire/parse-json.js';
import { stringifyJson } from '../wire/stringify-json.js';
import { type CompiledApp, openOffline } from './offline-app.js';

/** The options of `deliver`. */
export interface DeliverOptions {
  /** Which handler gets it. Default: the stream's only one. */
  group?: string;
  /** As `ctx.attempt`. Default: 1. */
  attempt?: number;
  /** As `ctx.id`. Default: a new id. */
  id?: string;
  key?: string;
  headers?: Readonly<Record<string, string>>;
  /** The results that earlier runs stored with `ctx.step`, by name. Default: none. */
  steps?: Readonly<Record<string, unknown>>;
}

type Verdict =
  | { readonly status: 'acknowledged' }
  | { readonly status: 'retry'; readonly error: unknown; readonly delay: number }
  | { readonly status: 'dead-letter'; readonly error: unknown; readonly reason: DeadLetterReason };

/** What would become of the message, and the results of its steps so far. */
export type DeliveryOutcome = Verdict & { readonly steps: Record<string, unknown> };

function stepLines(value: unknown, where: string): string {
  if (!isObject(value)) throw mustBe('an object of results, by step', value, where);
  return Object.entries(value)
    .map((step) => `${stringifyJson(step[1] === undefined ? [step[0]] : step, Infinity, 'step')}\n`)
    .join('');
}

const CHECKS = {
  group: name,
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
  const { group, attempt = 1, id, steps = '', ...rest } = checkObject(CHECKS, options, 'deliver');
  const { key, headers } = checkAddOptions(rest);
  const contract = sourceContract(stream, 'deliver: the stream');
  const { handler, maxMessageBytes } = findHandler(app, contract.name, group);

  if (handler.kind === 'queue' && (key !== undefined || headers !== undefined)) {
    throw invalidOption(`deliver: a job of "${contract.name}" has no "key" and no "headers".`);
  }

  const format = typeof stream === 'string' ? handler.source.contract : contract;
  const fields = encodeEntry({ payload, key, headers }, format, maxMessageBytes).map(bytesOf);
  const delivery = Delivery.read([Buffer.from(id ?? `${Date.now()}-${deliveries++}`), fields]);
  delivery.failures = attempt - 1;
  delivery.steps = steps;

  let saved = steps;
  const invoker = new Invoker(handler, {
    stream: contract.name,
    streamKey: handler.source.keys.stream,
    group: handler.group,
    maxMessageBytes,
    saveStep: async (_delivery, line) => void (saved += line),
    expire: () => false,
    isStillInStream: async () => true,
  });
  const verdict = await runOnce(invoker, delivery, handler).then(
    () => ({ status: 'acknowledged' }) as const,
    (error) => verdictOn(error, attempt, handler),
  );
  const lines = saved.split('\n').filter(Boolean);
  const results = lines.map((line): [string, unknown] => parseJson(line) as [string, unknown]);
  return { ...verdict, steps: Object.fromEntries(results) };
}

function findHandler(
  app: CompiledApp,
  stream: string,
  group: string | undefined,
): { handler: StreamHandlerDefinition; maxMessageBytes: number } {
  const { engine, handlers } = openOffline(app);
  const { runtime, consumers } = engine;
  for (const each of handlers) {
    if (each.kind === 'broadcast' || each.kind === 'dead-letter') continue;
    consumers.register(defineHandler(runtime, each.kind, each));
  }
  const all = consumers.all.map(({ handler }) => handler);
  const [handler, rival] = all.filter(
    (each) => each.source.keys.name === stream && each.group === (group ?? each.group),
  );
  if (handler && !rival) return { handler, maxMessageBytes: runtime.settings.maxMessageBytes };

  const known = all.map((each) => `"${each.source.keys.name}" (group "${each.group}")`);
  const fault = handler
    ? `"${stream}" has several handlers, so name a "group"`
    : `no handler takes "${stream}"${group === undefined ? '' : ` in the group "${group}"`}`;
  throw invalidOption(`deliver: ${fault}. The module handles ${known.join(', ') || 'no stream'}.`);
}

/** Rejects with what the run failed of. */
async function runOnce(
  invoker: Invoker,
  delivery: Delivery,
  { label, settings }: StreamHandlerDefinition,
): Promise<void> {
  const run = new Run([delivery], performance.now(), () => undefined);
  const running = new Promise<void>((done, failed) =>
    whenComplete(invoker.invoke(run), done, failed),
  ).finally(() => {
    run.hasReturned = true;
    return run.steps?.idle();
  });
  if (!(await within(settings.timeout, running))) {
    const message = `${label} ran past its timeout of ${settings.timeout} ms.`;
    run.abort(new RedisMessagingError('HANDLER_TIMEOUT', message));
    throw run.abortedBy;
  }
  if (run.failedMembers?.has(delivery)) throw run.failedMembers.get(delivery);
}

function verdictOn(error: unknown, attempt: number, handler: StreamHandlerDefinition): Verdict {
  // In an app, a broken backoff function is only logged. A test should fail of it.
  const outcome = outcomeOf(error, attempt, handler.settings, (backoffError) => {
    throw backoffError;
  });
  return outcome.next === 'retry'
    ? { status: 'retry', error, delay: outcome.delay }
    : { status: 'dead-letter', error, reason: outcome.reason };
}
