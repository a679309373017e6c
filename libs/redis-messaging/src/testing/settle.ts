import { performance } from 'node:perf_hooks';
import { measureStream } from '../admin/stream-stats.js';
import { sleep, within } from '../async/timers.js';
import type { Registration } from '../consumer/consumers.js';
import { RedisMessagingError } from '../errors.js';
import { COUNT_BLOCKED } from '../redis/scripts.generated.js';
import { describeFailure } from '../wire/failure.js';
import { scheduleIndexKey } from '../wire/keys.js';
import { mayGoOn } from './going-on.js';
import type { Inspector } from './inspector.js';
import { findOpenBreaker } from './open-breaker.js';
import { countRetries } from './retries.js';
import type { TestEngine } from './test-engine.js';

/** One look at every place where work can be. */
interface Survey {
  readonly unfinished: string[];
  /** Figures that change whenever new work arrives. */
  readonly marks: number[];
}

/** Whether to wait for every retry, or only for those that are due. */
type Retries = 'all' | 'due';

const PAUSE_MS = 5;
/** How long a survey waits for work in this process before it lists that work as unfinished. */
const LOCAL_WORK_TIMEOUT_MS = 100;

/**
 * Resolves once the apps have nothing left to do. A survey is not atomic: work can move to a place
 * that it has passed. So it takes two in a row that find nothing, with no arrival between them.
 */
export async function settle(
  engines: readonly TestEngine[],
  inspector: Inspector,
  timeout: number,
  retries: Retries = 'all',
): Promise<void> {
  const deadline = performance.now() + timeout;
  let unfinished = ['Redis did not answer'];
  let quietMarks: string | undefined;
  while (performance.now() < deadline) {
    const surveying = survey(engines, inspector, retries);
    if (!(await within(deadline - performance.now() + 3 * LOCAL_WORK_TIMEOUT_MS, surveying))) break;
    const found = await surveying;
    const marks = found.unfinished.length === 0 ? found.marks.join() : undefined;
    if (marks !== undefined && marks === quietMarks) return;
    quietMarks = marks;
    unfinished = marks === undefined ? found.unfinished : ['new work keeps arriving'];
    if (marks === undefined) await sleep(PAUSE_MS);
  }
  const lines = [...new Set(unfinished)].map((line) => `\n- ${line}`);
  throw new RedisMessagingError(
    'NOT_SETTLED',
    `The messaging had not settled after ${timeout} ms:${lines.join('')}`,
  );
}

async function survey(
  engines: readonly TestEngine[],
  inspector: Inspector,
  retries: Retries,
): Promise<Survey> {
  const activity = (): number[] => engines.map((engine) => engine.activity);
  const found: Survey = { unfinished: [], marks: activity() };
  await Promise.all(
    engines
      .filter((engine) => !engine.hasEnded)
      .map((engine) => surveyApp(engine, engines, inspector, retries)),
  ).then(
    (parts) => parts.forEach((part) => merge(found, part)),
    (error) => void found.unfinished.push(describeFailure(error).message),
  );
  found.marks.push(...activity());
  return found;
}

async function surveyApp(
  engine: TestEngine,
  engines: readonly TestEngine[],
  inspector: Inspector,
  retries: Retries,
): Promise<Survey> {
  const { server, writes, settings, outbox, skew } = engine.runtime;
  if (server.outage !== undefined) return waitingFor(`Redis is down (${server.outage})`);
  if (!engine.isRunning) return waitingFor('an app is not running: is its init() awaited?');

  const found: Survey = { unfinished: [], marks: [] };
  if (outbox && !(await outbox.awaitRelayed(LOCAL_WORK_TIMEOUT_MS)))
    found.unfinished.push('the outbox has rows that no relay has moved');
  else if (outbox && !(await within(LOCAL_WORK_TIMEOUT_MS, outbox.relayIdle())))
    found.unfinished.push("the outbox's relay is finishing a batch");
  if (!(await within(LOCAL_WORK_TIMEOUT_MS, writes.idle())))
    found.unfinished.push('a write has no answer yet');
  if (!(await within(LOCAL_WORK_TIMEOUT_MS, engine.broadcastsHandled()))) {
    found.unfinished.push('a @Broadcast handler is still running');
  }
  await engine.tick();
  const due = await inspector.count(scheduleIndexKey(settings.prefix), skew, 'due');
  if (due > 0) found.unfinished.push(`${due} scheduled message(s) are due`);
  const parts = engine.consumers.all.map((each) => surveyHandler(engine, each, engines, retries));
  for (const part of await Promise.all(parts)) merge(found, part);
  return found;
}

async function surveyHandler(
  engine: TestEngine,
  registration: Registration,
  engines: readonly TestEngine[],
  retries: Retries,
): Promise<Survey> {
  const { handler, isPrepared, consumer } = registration;
  const { label, source, group } = handler;
  const place = `${label} ("${source.keys.name}", group "${group}")`;
  if (!isPrepared) return waitingFor(`${place} is starting`);
  if (!consumer) return { unfinished: [], marks: [] };

  const breaker = await findOpenBreaker(registration);
  const { left, later } = await countRetries(engines, registration);
  const ignored = left + (retries === 'due' ? later : 0);
  const { length, groups } = await measureStream(engine.runtime, source.keys, new Map());
  const stats = groups.find(({ name }) => name === group);
  if (!stats) return waitingFor(`${place} has lost its group`);
  const { lag, pending, retrying, suspended } = stats;
  if (breaker) {
    const isAtRest = !breaker.mayHaveUndos && stats.ready + stats.running === 0;
    return isAtRest && (stats.state === 'tripped' || stats.state === 'paused')
      ? { unfinished: [], marks: [length, suspended, lag] }
      : waitingFor(`${place} has an open breaker, and a trial or an undo to finish`);
  }
  if (suspended > 0 && (await mayGoOn(registration.group)))
    return waitingFor(`${place} may go on beside an open wait`);
  const { ordered, rateLimit, perKey } = handler.settings;
  const letters = ordered && ordered.holds ? 1 : 0;
  // What waits for the key of a suspended message, a later retry or a dead letter can't start either.
  const isKeyHeld = lag > 0 && ordered && suspended + ignored + letters > 0;
  const blocked = isKeyHeld ? await registration.group.run<number>(COUNT_BLOCKED, []) : 0;
  if (lag - blocked + pending - ignored <= 0) return { unfinished: [], marks: [length, suspended] };
  const notes = [
    consumer.problem,
    retrying > left && 'advance() runs what a RetryLaterError has put off',
    lag > 0 && (rateLimit ?? perKey?.rateLimit) && 'its rate limit runs on real time',
  ].filter(Boolean);
  return waitingFor(
    `${place}: ${lag} yet to start, ${pending - retrying} in progress, ${retrying} waiting to run again${notes.map((note) => `; ${note}`).join('')}`,
  );
}

function waitingFor(what: string): Survey {
  return { unfinished: [what], marks: [] };
}

function merge(whole: Survey, part: Survey): void {
  whole.unfinished.push(...part.unfinished);
  whole.marks.push(...part.marks);
}
