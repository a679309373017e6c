import assert from 'node:assert/strict';
import fc from 'fast-check';
import { compareIds } from '../../libs/redis-messaging/src/wire/ids.js';
import { agree, viewOf } from './agreement.js';
import {
  BREAKER,
  type CallKind,
  type Draft,
  type Ending,
  type Instruction,
  type Message,
  type Model,
  type Options,
  PRIORITIES,
  type Setting,
} from './model.js';
import { GROUP, STREAM, type System } from './system.js';

const MOST_MESSAGES = 12;
const CONFIRMED = { group: GROUP, confirm: true } as const;

/** A case in progress. */
export interface World {
  readonly model: Model;
  readonly system: System;
  /** Notes a command for the report of a failure. */
  log(this: void, ...words: unknown[]): void;
}

/** Changes the model and the system alike. It resolves to `false` if it doesn't apply. */
export type Command = (world: World) => Promise<false | void>;

const often = fc.constantFrom(true, true, false);
const seldom = fc.constantFrom(false, false, false, true);

export const settings: fc.Arbitrary<Setting> = fc.record({
  isBatch: fc.constantFrom(false, false, false, false, false, true),
  hasShortLease: fc.boolean(),
});

/** Leaves out the combinations that stop a boot. */
export function optionsFor({ isBatch }: Setting): fc.Arbitrary<Options> {
  return fc
    .record({
      ordered: fc.constantFrom(false, false, true, { onDeadLetter: 'hold' } as const),
      priorities: fc.constantFrom(false, false, true),
      fair: fc.constantFrom(undefined, undefined, true),
      perKey: fc.constantFrom(
        undefined,
        undefined,
        undefined,
        { concurrency: 1 },
        { concurrency: 2 },
      ),
      globalConcurrency: fc.constantFrom(undefined, undefined, undefined, 1, 2),
      breaker: fc.constantFrom(false as const, false as const, BREAKER),
      concurrency: fc.constantFrom(50, 50, 1, 2),
      retries: fc.nat(2),
      backoff: fc.constantFrom(...([0, '1h'] as const)),
      onExhausted: fc.constantFrom('keep', 'undo'),
    })
    .map((options) => (isBatch ? { ...options, perKey: undefined, concurrency: 50 } : options));
}

function draftsFor({ isBatch }: Setting): fc.Arbitrary<Draft> {
  const kinds: CallKind[] = isBatch ? ['final'] : ['undoable', 'undoable', 'wait', 'wait', 'final'];
  return fc.record({
    key: fc.constantFrom('a', 'a', 'b', undefined),
    tenant: fc.constantFrom(undefined, undefined, 'x', 'y'),
    priority: fc.constantFrom(...PRIORITIES),
    isJob: fc.boolean(),
    hasOwnId: fc.boolean(),
    program: fc.array(fc.constantFrom(...kinds), { maxLength: 4 }),
  });
}

/** A command for one of the messages that `applies` accepts. */
function onMessage<Choice>(
  choices: fc.Arbitrary<Choice>,
  applies: (message: Message, model: Model, choice: Choice) => boolean,
  run: (world: World, message: Message, choice: Choice) => Promise<void>,
): fc.Arbitrary<Command> {
  return fc.tuple(fc.nat(59), choices).map(([pick, choice]) => async (world) => {
    const { model } = world;
    const candidates = model.messages.filter((message) => applies(message, model, choice));
    return candidates.length > 0 && run(world, candidates[pick % candidates.length]!, choice);
  });
}

const nothing = fc.constant(undefined);

/** A report to the breaker may be lost with its connection, which the model doesn't cover. */
function canLoseReplies({ options, setting }: Model): boolean {
  return options?.breaker === false && setting.hasShortLease;
}

/** The model doesn't cover the undo of a replayed message, which may already have succeeded. */
function canGiveUp({ isReplay, draft }: Message): boolean {
  return !isReplay || !draft.program.includes('undoable');
}

async function add(
  { model, system, log }: World,
  draft: Draft,
  losesReply: boolean,
): Promise<void> {
  log('add', `#${model.add(draft).index}`, draft, losesReply && 'and lose the reply');
  await system.add(draft, losesReply);
}

/** The instruction that comes closest to the ending, among those that the model covers. */
function instructionFor(model: Model, message: Message, ending: Ending, more: number): Instruction {
  const { calls: program, reached, decision, failures } = message;
  const isLastAttempt = failures >= model.options!.retries && !message.isTrial;
  const succeed: Instruction = { calls: program.length, ending: 'return' };
  if (decision) {
    const throws =
      ending.startsWith('throw') && (!isLastAttempt || decision.reason === 'cancelled');
    return throws ? { ...succeed, ending: 'throw' } : succeed;
  }
  // Whether its throw counts for the breaker depends on whether it has heard of the cancel.
  const returns = ending === 'return' || model.options!.breaker;
  if (message.isCancelled) return { calls: 0, ending: returns ? 'return' : 'throw' };

  const calls = Math.min(reached + more, program.length);
  const endsIt =
    ending === 'give up' || ending === 'cancel' || (ending.startsWith('throw') && isLastAttempt);
  if (ending === 'return' || (endsIt && !canGiveUp(message))) return succeed;
  if (ending === 'cancel' && model.setting.isBatch) return { calls, ending: 'give up' };
  const last = program[calls - 1];
  if (ending === 'throw in step' && (last?.kind !== 'undoable' || last.state === 'done'))
    return { calls, ending: 'throw' };
  return { calls, ending };
}

/** A batch ends as a whole, so the other members then succeed. */
function instruct({ model, system, log }: World, message: Message, ending: Ending, more = 0): void {
  const own = instructionFor(model, message, ending, more);
  const members = own.ending === 'stay' ? [message.index] : system.runs.get(message.index)!.batch;
  for (const index of members) {
    const member = model.messages[index]!;
    const instruction = member === message ? own : instructionFor(model, member, 'return', 0);
    log('run', `#${index}`, instruction);
    model.follow(member, instruction);
    system.runs.get(index)!.instruct!(instruction);
  }
}

const run = onMessage(
  fc.record({
    ending: fc.constantFrom<Ending[]>(
      ...(['stay', 'stay', 'stay', 'return', 'return', 'throw', 'throw', 'throw'] as const),
      ...(['throw in step', 'postpone', 'give up', 'cancel'] as const),
    ),
    more: fc.constantFrom(0, 1, 1, 2, 2),
    losesReply: seldom,
  }),
  ({ state }) => state === 'running',
  async (world, message, { ending, more, losesReply }) => {
    const { model, system, log } = world;
    const cut = losesReply && canLoseReplies(model) ? system.loseNextReply() : undefined;
    if (cut) {
      log('lose the next reply');
      model.forgetQueues();
    }
    instruct(world, message, ending, more);
    await cut;
  },
);

function unsignalledWait({ calls }: Message): number {
  return calls.findIndex(({ kind, isSignalled }) => kind === 'wait' && !isSignalled);
}

async function signal({ model, system, log }: World, message: Message): Promise<void> {
  const call = unsignalledWait(message);
  log('signal', `#${message.index}`, `call ${call}`);
  model.signal(message, call);
  assert.equal(await system.signal(message.index, call), true);
}

async function retryNow({ model, system, log }: World, message: Message): Promise<void> {
  log('retry now', `#${message.index}`);
  const state = message.state === 'delayed' ? 'retrying' : 'suspended';
  model.hasten(message);
  const id = system.nameOf(message);
  assert.equal(await system.client.admin.retryNow(STREAM, { ...CONFIRMED, id, state }), 1);
}

async function cancel({ model, system, log }: World, message: Message): Promise<void> {
  log('cancel', `#${message.index}`);
  const job = system.client.streams.job(STREAM, system.nameOf(message));
  assert.equal(await job.cancel(), model.cancel(message));
}

async function skip({ model, system, log }: World, message: Message, undo: boolean): Promise<void> {
  log('skip', `#${message.index}`, { undo });
  const id = system.nameOf(message);
  const count = await system.client.admin.skip(STREAM, { ...CONFIRMED, id, undo });
  assert.equal(count, Number(model.skip(message, undo)));
}

async function submitAgain({ system, log }: World, message: Message): Promise<void> {
  log('submit again', `#${message.index}`);
  await system.client.streams.submit(STREAM, 'repeat', {
    group: GROUP,
    id: system.nameOf(message),
  });
  assert.equal((await system.client.admin.stats(STREAM)).length, system.ids.length);
}

async function resume({ model, system, log }: World): Promise<false | void> {
  if (model.breaker === 'closed' || model.in('running').some(({ isTrial }) => isTrial))
    return false;
  log('resume');
  model.breaker = 'closed';
  return system.client.admin.resume(STREAM, { group: GROUP });
}

async function allowTrial({ model, system, log }: World): Promise<false | void> {
  if (model.breaker !== 'open' || model.in('running').some(({ isTrial }) => isTrial)) return false;
  log('let a trial fall due');
  model.breaker = 'trial due';
  return system.allowTrial();
}

async function letterOf(system: System, { index }: Message): Promise<string[]> {
  return [(await viewOf(system))[index]!.letterId!];
}

async function redrive({ model, system, log }: World, message: Message): Promise<void> {
  log('redrive', `#${message.index}`);
  model.redrive(message);
  const ids = await letterOf(system, message);
  assert.equal(await system.client.admin.redrive(STREAM, { ids }), 1);
}

async function discard(
  { model, system, log }: World,
  message: Message,
  undo: boolean,
): Promise<void> {
  log('discard', `#${message.index}`, { undo });
  model.discard(message, undo);
  const ids = await letterOf(system, message);
  assert.equal(await system.client.admin.discard(STREAM, { ...CONFIRMED, ids, undo }), 1);
}

/** A message lapses only once, since the model doesn't cover the suspicion of crashes. */
const lapse = fc.boolean().map((failsLate): Command => async ({ model, system, log }) => {
  const running = model.in('running');
  if (!canLoseReplies(model) || model.readsAhead || running.length === 0) return false;
  if (running.some(({ hasLapsed, isCancelled }) => hasLapsed || isCancelled)) return false;
  log('lapse the leases', { failsLate });
  for (const message of running) message.hasLapsed = true;
  model.release();
  return system.lapse(
    running.map(({ index }) => index),
    failsLate,
  );
});

export async function stop({ model, system, log }: World): Promise<false | void> {
  if (!model.options) return false;
  log('stop the worker');
  model.stop();
  fc.pre(await system.stop());
  await agree(model, system);
}

export async function deploy(world: World, options: Options): Promise<void> {
  const { model, system, log } = world;
  await stop(world);
  log('boot', options);
  const view = await viewOf(system);
  model.boot(
    options,
    view.flatMap(({ state }, index) => (state === 'unread' ? index : [])),
  );
  await system.boot(options);
}

/** Whether the model covers a move back over the message. */
function canReplay(message: Message, { setting }: Model): boolean {
  const { state, calls, draft, jobEnd } = message;
  // Its letter would stay beside the replay, or its undo was left halfway.
  if (state === 'dead' || calls.some(({ hasFailedUndo }) => hasFailedUndo)) return false;
  // It would end only when its batch does.
  return !(setting.isBatch && draft.isJob && jobEnd === 'cancelled');
}

const move = fc.nat(MOST_MESSAGES).map((pick): Command => async (world) => {
  const { model, system, log } = world;
  const to = pick % (model.messages.length + 1);
  await stop(world);
  if (!model.messages.slice(to).every((message) => canReplay(message, model))) return false;

  const { admin, streams } = system.client;
  const { position } = (await admin.describe(STREAM)).groups[0]!;
  const read = system.ids.filter((id) => compareIds(id, position) <= 0).length;
  log('move the group to', `#${to}`, { read });
  model.move(to, read);
  await admin.seek(STREAM, { ...CONFIRMED, to: system.ids[to] ?? 'new' });
  // A job learns that it was passed when its status is read.
  await Promise.all(system.ids.map((id) => streams.job(STREAM, id).status()));
  return undefined;
});

export function commandsFor(setting: Setting): fc.Arbitrary<Command> {
  const options = optionsFor(setting);
  const isDead = ({ state }: Message): boolean => state === 'dead';
  const weighted: [number, fc.Arbitrary<Command>][] = [
    [
      9,
      fc.tuple(draftsFor(setting), seldom).map(([draft, losesReply]) => async (world) => {
        const { model } = world;
        const hasRoom = model.messages.length < MOST_MESSAGES;
        return hasRoom && add(world, draft, losesReply && canLoseReplies(model));
      }),
    ],
    [24, run],
    [3, onMessage(nothing, (message) => message.state === 'suspended', signal)],
    [1, onMessage(nothing, (message) => unsignalledWait(message) >= 0, signal)],
    [3, onMessage(nothing, ({ state }) => state === 'delayed' || state === 'suspended', retryNow)],
    [
      3,
      onMessage(
        seldom,
        // Whether a cancelled trial counts depends on when it hears of the cancel.
        ({ draft, state, isTrial }, _, any) =>
          draft.isJob && (any || state !== 'finished') && !(isTrial && state === 'running'),
        cancel,
      ),
    ],
    [
      3,
      onMessage(
        often,
        // A skip spares a message that has been read ahead.
        (message, { readsAhead }) =>
          message.state !== 'finished' &&
          canGiveUp(message) &&
          !(readsAhead && message.state === 'ready'),
        skip,
      ),
    ],
    [4, onMessage(nothing, isDead, redrive)],
    [2, onMessage(often, isDead, discard)],
    [1, onMessage(nothing, ({ draft }) => draft.isJob && draft.hasOwnId, submitAgain)],
    [4, fc.constant(allowTrial)],
    [2, fc.constant(resume)],
    [2, lapse],
    [1, move],
    [1, fc.constant(stop)],
    [2, options.map((drawn) => (world) => deploy(world, drawn))],
    [8, options.map((drawn) => async (world) => !world.model.options && deploy(world, drawn))],
  ];
  return fc.oneof(...weighted.map(([weight, arbitrary]) => ({ weight, arbitrary })));
}

/** Takes one message a step closer to its end. It resolves to `false` once none is left. */
export async function windUp(world: World): Promise<false | void> {
  const { model } = world;
  const [delayed, suspended, dead, running] = (
    ['delayed', 'suspended', 'dead', 'running'] as const
  ).map((state) => model.in(state)[0]);
  if (delayed) return retryNow(world, delayed);
  if (suspended) return signal(world, suspended);
  if (dead) return discard(world, dead, true);
  return running ? instruct(world, running, 'return') : resume(world);
}
