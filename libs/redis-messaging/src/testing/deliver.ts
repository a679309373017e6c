import type { DeclaredHandler, StreamHandlerDefinition } from '../consumer/handler-definition.js';
import { sourceContract, type SourceContract } from '../contracts/source-contract.js';
import { Source } from '../contracts/source.js';
import type { Engine } from '../engine.js';
import { ownCodeOf } from '../errors.js';
import { InstanceOption } from '../nest/instances.js';
import { checkObject, invalidOption, name, wholeNumber } from '../options/checks.js';
import { HANDLER_CHECKS } from '../options/handler-options.js';
import { entryId } from '../options/position.js';
import { checkAddOptions, keyText } from '../options/write-options.js';
import { asRead, encodeEntry } from '../wire/entry.js';
import { describeFailure } from '../wire/failure.js';
import { Journal } from '../wire/journal.js';
import { requiredSteps } from '../workflow/next-action.js';
import { type DeliveryOutcome, presentOutcome } from './delivery-outcome.js';
import { givenSteps } from './given-steps.js';
import { type CompiledApp, openOffline } from './offline-app.js';
import { OfflineJournal } from './offline-journal.js';
import { OfflineMessage } from './offline-message.js';

/** The options of `deliver`. */
export interface DeliverOptions extends InstanceOption {
  /** Which handler gets it. Default: the stream's only one. */
  group?: string;
  /** As `ctx.attempt`. Default: 1. */
  attempt?: number;
  /** As `ctx.id`. Default: that of the message whose `steps` are given, or a new id. */
  id?: string;
  /** As `ctx.version`. Default: that of the message whose `steps` are given, or the handler's. */
  version?: number;
  key?: string;
  tenant?: string;
  headers?: Readonly<Record<string, string>>;
  /**
   * The `steps` of an earlier outcome, to go on with that message, and any outcomes of steps and waits
   * that the test adds by name. The handler must reach each name that is added. Default: none.
   */
  steps?: Readonly<Record<string, unknown>>;
}

const CHECKS = {
  group: name,
  instance: name,
  attempt: wholeNumber(1),
  id: entryId,
  key: (key: unknown) => key,
  tenant: (tenant: unknown) => tenant,
  headers: (headers: unknown) => headers,
  version: HANDLER_CHECKS.version,
  steps: givenSteps,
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
    version,
    steps = givenSteps({}, 'deliver'),
    ...rest
  } = checkObject(CHECKS, options, 'deliver');
  const { key, tenant, headers } = checkAddOptions(rest);
  const contract = sourceContract(stream, 'deliver: the stream');
  const { engine, streams } = await openOffline(app, instance);
  const handler = findHandler(engine, streams, contract.name, group);

  if (handler.kind === 'queue' && (key ?? tenant ?? headers) !== undefined) {
    throw invalidOption(
      `deliver: a job of "${contract.name}" has no "key", "tenant" or "headers".`,
    );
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
        tenant,
        headers,
        job,
      },
      format,
      engine.runtime.settings.maxMessageBytes,
    ),
  );
  const { earlier, written } = steps;
  const entry = {
    id: id ?? earlier?.id ?? `${Date.now()}-${deliveries++}`,
    fields,
    hasRun: earlier?.hasRun === true,
  };
  // Of two version lines, the first counts.
  const lines = (version ? versionLines(version, earlier?.lines) : '') + (earlier?.lines ?? '');
  const message = new OfflineMessage(engine, handler, entry, new OfflineJournal(lines, written));

  const outcome = presentOutcome(await message.play(attempt - 1), message);
  const known = new Journal(lines).steps;
  const unused = [...written.keys()].filter(
    (each) => !message.reached.has(each) && !known.has(each),
  );
  if (unused.length === 0 || isStoppedByChange(outcome)) return outcome;
  throw unreached(unused, message.reached, outcome);
}

/** What goes before a journal to give it a version, and to keep its steps checked. */
function versionLines(version: number, journal: string | undefined): string {
  const steps = requiredSteps(new Journal(journal)).map((required) => ({ required }));
  return [{ version }, ...steps].map((line) => `${JSON.stringify(line)}\n`).join('');
}

/** Such a run says nothing of the names that lie further on. */
function isStoppedByChange(outcome: DeliveryOutcome): boolean {
  return (
    outcome.status === 'left' ||
    ('error' in outcome && ownCodeOf(outcome.error) === 'STEPS_CHANGED')
  );
}

function unreached(names: string[], reached: Set<string>, outcome: DeliveryOutcome): Error {
  const list = (all: Iterable<string>): string => [...all].map((each) => `"${each}"`).join(', ');
  const why = 'error' in outcome ? ` (${describeFailure(outcome.error).message})` : '';
  return invalidOption(
    `deliver: "steps" has ${list(names)}, which the handler never reached. It called ${list(reached) || 'no step or wait'}, and ended as '${outcome.status}'${why}. Correct the name, or leave it out. To test a change of the steps, give the "steps" that deliver returned for the old code.`,
  );
}

function findHandler(
  { consumers }: Engine,
  handlers: readonly DeclaredHandler[],
  stream: string,
  group: string | undefined,
): StreamHandlerDefinition {
  for (const each of handlers) if (each.kind !== 'dead-letter') consumers.register(each);
  const all = consumers.all.map(({ handler }) => handler);
  const [handler, duplicate] = all.filter(
    (each) => each.source.keys.name === stream && each.group === (group ?? each.group),
  );
  if (handler && !duplicate) return handler;

  const known = all.map((each) => `"${each.source.keys.name}" (group "${each.group}")`);
  const fault = handler
    ? `"${stream}" has several handlers, so name a "group"`
    : `no handler takes "${stream}"${group === undefined ? '' : ` in the group "${group}"`}`;
  throw invalidOption(`deliver: ${fault}. The module handles ${known.join(', ') || 'no stream'}.`);
}
