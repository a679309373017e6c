import { performance } from 'node:perf_hooks';
import type { GroupOutcome } from 'nestjs-redis-messaging';
import type { Message, Model } from './model.js';
import { GROUP, STREAM, type System } from './system.js';

const TIMEOUT_MS = Number(process.env.PATIENCE ?? 30_000);

/** The states in which the admin shows a message, and its job, for each state of the model. */
const SHOWN_AS = {
  ready: { message: ['unread', 'waiting', 'released'], job: 'queued' },
  running: { message: ['held'], job: 'running' },
  delayed: { message: ['retrying'], job: 'retrying' },
  suspended: { message: ['suspended'], job: 'suspended' },
  dead: { message: ['dead-letter'], job: undefined },
  finished: { message: ['finished'], job: undefined },
};

/** What the admin says of each message, by its index. */
export async function viewOf({ client, ids }: System): Promise<GroupOutcome[]> {
  if (ids.length === 0) return [];
  const { matches } = await client.admin.find(STREAM, { text: 'index', limit: 1000, within: '1m' });
  return ids.map((id) => matches.find((match) => match.id === id)!.groups[0]!);
}

/**
 * Waits until the system shows what the model says, and nothing more can start. The system is then
 * at rest, since each run waits for an instruction.
 */
export async function agree(model: Model, system: System): Promise<void> {
  const deadline = performance.now() + TIMEOUT_MS;
  for (let pause = 2; ; pause = Math.min(pause * 2, 250)) {
    await system.changed(pause);
    // The runs come first, so that the view has every unseen run that ended before them.
    const runs = system.newRuns.splice(0);
    const view = await viewOf(system);
    startUnseenRuns(model, view);
    for (const { index, ctx, batch } of runs)
      model.start(model.messages[index]!, ctx.attempt, batch);

    const differences = model.messages.flatMap((message) =>
      [
        stateDifference(model, message, view[message.index]!),
        runDifference(model, message, system),
        effectDifference(message, system),
      ].flatMap((difference) => (difference ? `#${message.index} ${difference}.` : [])),
    );
    if (differences.length === 0) differences.push(...(await countDifferences(model, system)));
    if (differences.length === 0 && system.newRuns.length === 0) return noteQueued(model, view);
    if (performance.now() > deadline) throw new Error(differences.join('\n'));
  }
}

function startUnseenRuns(model: Model, view: GroupOutcome[]): void {
  const hasRun = (message: Message): boolean =>
    message.runsUnseen &&
    !model.obstacleTo(message) &&
    ['dead-letter', 'finished'].includes(view[message.index]!.state);
  for (let message; (message = model.messages.find(hasRun));) model.start(message);
}

function stateDifference(model: Model, message: Message, shown: GroupOutcome): string | undefined {
  const { state, dueFrom, draft, jobEnd, reason } = message;
  const allowed = [SHOWN_AS[state], ...(state === 'ready' && dueFrom ? [SHOWN_AS[dueFrom]] : [])];
  // Under an open breaker, an undo whose key is at its limit is put off for a second.
  if (state === 'ready' && message.decision && model.options?.perKey && model.breaker !== 'closed')
    allowed.push(SHOWN_AS.delayed);
  const isReadAhead = state === 'ready' && model.readsAhead && shown.state === 'held';
  if (!isReadAhead && !allowed.some((each) => each.message.includes(shown.state)))
    return `is ${state}, but shows as ${shown.state}`;
  if (state === 'dead' && shown.reason !== reason)
    return `was given up as ${reason}, but shows as ${shown.reason}`;
  const jobStates = !draft.isJob ? [undefined] : jobEnd ? [jobEnd] : allowed.map(({ job }) => job);
  if (!jobStates.includes(shown.job?.state))
    return `is ${state}, but its job is ${shown.job?.state} and not ${jobStates.join(' or ')}`;
  return undefined;
}

function runDifference(model: Model, message: Message, { runs }: System): string | undefined {
  if (!model.obstacleTo(message)) return 'could start, but has not';
  if (message.state === 'running' && !runs.get(message.index)!.instruct)
    return 'is running, but its handler waits for no instruction';
  return undefined;
}

/** A step's keys are numbered as they appear, so the effects match only if each generation has one key. */
function effectDifference({ index, effects }: Message, system: System): string | undefined {
  const own = system.effects[index]!;
  const actual = own.map(({ action, call, key }) => {
    const keys = new Set(own.filter((other) => other.call === call).map((other) => other.key));
    return `${action} ${call}.${[...keys].indexOf(key)}`;
  });
  if (String(actual) !== String(effects))
    return `has had the effects [${String(actual)}], and not [${String(effects)}]`;
  const isShared = ({ call, key }: (typeof own)[number]): boolean =>
    system.effects.some((others) =>
      others.some((other) => other.key === key && (others !== own || other.call !== call)),
    );
  return own.some(isShared) ? 'shares a key with another step' : undefined;
}

async function countDifferences(model: Model, system: System): Promise<string[]> {
  const breaker = await system.breaker();
  if (breaker !== model.breaker) return [`The breaker is ${breaker}, and not ${model.breaker}.`];
  const stats = (await system.client.groupStats(STREAM, GROUP))!;
  const { lag, ready, running, pending, suspended, deadLetters } = stats;
  const count = (...states: Message['state'][]): number =>
    model.messages.filter(({ state }) => states.includes(state)).length;
  const counts = {
    unfinished: [lag + pending + suspended, count('ready', 'running', 'delayed', 'suspended')],
    suspended: [suspended, count('suspended')],
    ...(!model.readsAhead && { running: [running, count('running')] }),
    ...(!model.readsAhead && { ready: [ready, nearestReady(model, ready)] }),
    dead: [deadLetters, count('dead')],
  };
  return Object.entries(counts).flatMap(([name, [actual, expected]]) =>
    actual === expected ? [] : `The stats count ${actual} ${name}, and not ${expected}.`,
  );
}

/** The figure that comes closest to `shown`, among those that the docs allow. */
function nearestReady(model: Model, shown: number): number {
  const { options, breaker } = model;
  const startable = model.in('ready').filter((message) => !model.isBlocked(message)).length;
  if (breaker === 'open' || (breaker === 'closed' && options && model.hasFreeSlot)) return 0;
  // Redis knows that a message waits behind its key only once a worker has read it.
  const least = options?.perKey ? 0 : startable;
  return breaker === 'closed' ? Math.max(shown, least) : Math.min(Math.max(shown, least), 1);
}

function noteQueued(model: Model, view: GroupOutcome[]): void {
  // A breaker that closes lets several start at once, and a job's handler is then called a little later.
  if (model.breaker !== 'closed') return model.forgetQueues();
  if (!model.options || model.readsAhead || model.setting.isBatch) return;
  for (const message of model.in('ready'))
    message.isQueued = message.isUntouched && view[message.index]!.state === 'waiting';
}
