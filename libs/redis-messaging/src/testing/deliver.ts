import { performance } from 'node:perf_hooks';
import { Deferred } from '../async/deferred.js';
import { Executor } from '../consumer/execute/executor.js';
import type { Outcome } from '../consumer/execute/outcome.js';
import type { StreamHandlerDefinition } from '../consumer/handler-definition.js';
import { sourceContract, type SourceContract } from '../contracts/source-contract.js';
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
import { asRead, encodeEntry } from '../wire/entry.js';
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
  const fields = asRead(encodeEntry({ payload, key, headers }, format, maxMessageBytes));
  const delivery = Delivery.read(id ?? `${Date.now()}-${deliveries++}`, fields);
  delivery.failures = attempt - 1;
  delivery.steps = steps;

  let saved = steps;
  const ended = new Deferred<Outcome>();
  const executor = new Executor(handler, {
    maxMessageBytes,
    abandonAfter: 0,
    telemetry: undefined,
    now: () => 0,
    saveStep: async (_delivery, line) => void (saved += line),
    isStillInStream: async () => true,
    settle: (_delivery, outcome) => ended.resolve(outcome),
    ended: () => executor.stop(),
    // In an app, a broken backoff function is only logged. A test should fail of it.
    reportBadBackoff: ended.reject,
  });
  executor.start([delivery], performance.now());
  const verdict = verdictOn(await ended.promise);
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

function verdictOn(outcome: Outcome): Verdict {
  if (!('error' in outcome)) return { status: 'acknowledged' };
  return outcome.next === 'retry'
    ? { status: 'retry', error: outcome.error, delay: outcome.delay }
    : { status: 'dead-letter', error: outcome.error, reason: outcome.reason };
}
