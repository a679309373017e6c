import { execFile, spawnSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { blocksOf } from '../docs/pages.js';

const RULES = 'redis-messaging.rules.yml';
const MINUTES = 100;

type Labels = Record<string, string>;
type Series = { name: string; labels: Labels; values: string };
type Case = { name: string; input: Series[]; fires?: Record<string, Labels[]> };

const STREAM = { messaging_destination_name: 'orders' };
const GROUP = { ...STREAM, messaging_consumer_group_name: 'billing' };
const TIMEOUT = { error_type: 'TIMEOUT' };

/** One sample a minute, in promtool's notation. A number holds for the whole test. */
function series(name: string, labels: Labels, values: string | number, instance = 'a'): Series {
  const samples = typeof values === 'number' ? `${values}x${MINUTES}` : values;
  return { name, labels: { ...labels, instance }, values: samples };
}

/** Every gauge of a sound group, but for `changes`, as two processes report them. */
function group(changes: Record<string, string | number> = {}): Series[] {
  const sound = {
    lag: 0,
    pending: 0,
    suspended: 0,
    oldest_pending_age: 0,
    dead_letters: 0,
    paused: 0,
  };
  const { up, ...gauges } = { up: 1, consumers: 2, ...sound, ...changes };
  return ['a', 'b'].flatMap((instance) => [
    series('redis_messaging_stream_up', STREAM, up, instance),
    ...Object.entries(gauges).map(([name, values]) =>
      series(`redis_messaging_group_${name}`, GROUP, values, instance),
    ),
  ]);
}

/** A stream's memory gauges, as two processes report them. */
function memory(share: number, fullness: string | number, keepsAll = 1, labels = STREAM): Series[] {
  const gauges = { memory_share: share, redis_fullness: fullness, keeps_all: keepsAll };
  return Object.entries(gauges).flatMap(([name, values]) =>
    ['a', 'b'].map((instance) =>
      series(`redis_messaging_stream_${name}`, labels, values, instance),
    ),
  );
}

function outbox(changes: Record<string, string | number>): Series[] {
  return Object.entries({ up: 1, oldest_age: 0, set_aside: 0, ...changes }).flatMap(
    ([name, values]) =>
      ['a', 'b'].map((instance) => series(`redis_messaging_outbox_${name}`, {}, values, instance)),
  );
}

/** Two processes make 100 runs a minute each, and one of them has two kinds of error. */
function runs(failuresOfEachKind: number): Series[] {
  const failed = `0+${failuresOfEachKind}x${MINUTES}`;
  return [
    ...['a', 'b'].map((instance) =>
      series('messaging_client_consumed_messages_total', GROUP, `0+100x${MINUTES}`, instance),
    ),
    series('redis_messaging_failed_messages_total', { ...GROUP, ...TIMEOUT }, failed),
    series('redis_messaging_failed_messages_total', { ...GROUP, error_type: 'Error' }, failed),
  ];
}

const sends = (values: string, labels: Labels = TIMEOUT) => [
  series('messaging_client_sent_messages_total', { ...STREAM, ...labels }, values),
];
const drops = (values: string) => [
  series('redis_messaging_dropped_broadcasts_total', STREAM, values),
];
const inProcess = (labels: Labels, instance = 'a') => ({ ...labels, instance });

/** What is scraped, and every alert that fires after 90 minutes. No other may. */
const CASES: Case[] = [
  { name: 'a sound app', input: [...group(), ...runs(0), ...sends('0+9x100', {}), ...outbox({})] },
  { name: 'suspended messages', input: group({ suspended: 50_000 }) },
  { name: 'suspended messages and no consumer', input: group({ suspended: 5, consumers: 0 }) },
  { name: 'a dead letter', input: group({ dead_letters: 1 }), fires: { DeadLetters: [GROUP] } },
  { name: 'a redriven letter', input: group({ dead_letters: '1x80 0x20' }) },
  { name: 'lasting lag', input: group({ lag: 1001 }), fires: { LagIsHigh: [GROUP] } },
  { name: 'lag that is high only if processes are added up', input: group({ lag: 600 }) },
  { name: 'a burst of lag', input: group({ lag: '0x84 5000x15' }) },
  {
    name: 'a message that hangs',
    input: group({ pending: 1, oldest_pending_age: '0+60x100' }),
    fires: { MessageIsStuck: [GROUP] },
  },
  { name: 'the default retries', input: group({ pending: 1, oldest_pending_age: 700 }) },
  {
    name: 'a short pause with an old message',
    input: group({ paused: '0x70 1x30', oldest_pending_age: 4000 }),
  },
  {
    name: 'a forgotten pause',
    input: group({ paused: 1, lag: 3, oldest_pending_age: 4000 }),
    fires: { LeftPaused: [GROUP] },
  },
  {
    name: 'lag and no consumer',
    input: group({ consumers: 0, lag: 1 }),
    fires: { NoConsumer: [GROUP] },
  },
  {
    name: 'retries and no consumer',
    input: group({ consumers: 0, pending: 1 }),
    fires: { NoConsumer: [GROUP] },
  },
  { name: 'a deploy', input: group({ consumers: '2x86 0x13', lag: 10 }) },
  { name: 'a removed group', input: group({ consumers: 0 }) },
  { name: '6% of runs fail', input: [...group(), ...runs(6)], fires: { HandlersFail: [GROUP] } },
  { name: '4% of runs fail', input: [...group(), ...runs(4)] },
  {
    name: 'sends fail',
    input: [...group(), ...sends('1+1x100')],
    fires: { SendsFail: [inProcess({ ...STREAM, ...TIMEOUT })] },
  },
  // A counter has no series until it first counts, so Prometheus never sees it rise from 0.
  {
    name: "a process's first failed sends",
    input: [...group(), ...sends('_x88 3x12')],
    fires: { SendsFail: [inProcess({ ...STREAM, ...TIMEOUT })] },
  },
  { name: 'sends that failed long ago', input: [...group(), ...sends('_x20 3x80')] },
  { name: 'the same, after missed scrapes', input: [...group(), ...sends('3x69 _x18 3x12')] },
  {
    name: 'broadcasts are dropped',
    input: [...group(), ...drops('1+1x100')],
    fires: { BroadcastsDropped: [inProcess(STREAM)] },
  },
  {
    name: "a process's first drops",
    input: [...group(), ...drops('_x88 500x12')],
    fires: { BroadcastsDropped: [inProcess(STREAM)] },
  },
  { name: 'drops long ago', input: [...group(), ...drops('_x20 500x80')] },
  {
    name: 'Redis is away',
    input: group({ up: 0 }),
    fires: { RedisDoesNotAnswer: [inProcess(STREAM), inProcess(STREAM, 'b')] },
  },
  { name: 'one slow answer', input: group({ up: '1x89 0 1x9' }) },
  {
    name: 'a stream with no retention, beside a small one',
    input: [
      ...memory(0.4, 0.55),
      ...memory(0.001, 0.55, 1, { messaging_destination_name: 'mails' }),
    ],
    fires: { StreamFillsRedis: [STREAM] },
  },
  { name: 'the same stream while there is room', input: memory(0.3, 0.45) },
  { name: 'a large stream with retention', input: memory(0.6, 0.7, 0) },
  {
    name: 'a full Redis, whatever its streams keep',
    input: [
      ...memory(0.6, 0.85, 0),
      ...memory(0.1, 0.85, 0, { messaging_destination_name: 'mails' }),
    ],
    fires: { RedisIsNearlyFull: [{}] },
  },
  { name: 'a peak of memory', input: memory(0.2, '0.3x89 0.9 0.3x9') },
  {
    name: 'an outbox that is not relayed',
    input: [...group(), ...outbox({ oldest_age: '0+60x100' })],
    fires: { OutboxIsBehind: [{}] },
  },
  { name: 'a busy outbox', input: [...group(), ...outbox({ oldest_age: 5 })] },
  {
    name: 'a refused row',
    input: [...group(), ...outbox({ set_aside: 1 })],
    fires: { OutboxRowsSetAside: [{}] },
  },
];

/** These are about all that Prometheus has, so each needs one to itself. */
const SILENCES: Case[] = [
  {
    name: 'every process is gone',
    input: [series('redis_messaging_stream_up', STREAM, '1x60 stale')],
    fires: { NothingReports: [{}] },
  },
  {
    name: 'a restart of every process',
    input: [series('redis_messaging_stream_up', STREAM, '1x87 stale _x3 1x9')],
  },
];

/** One of promtool's tests. Each costs it a database, so cases share one, with their name as `job`. */
function testOf(cases: Case[], alerts: string[]): object {
  const selectorOf = ({ name, labels }: Series, job: string) =>
    `${name}{${Object.entries({ ...labels, job })
      .map(([key, value]) => `${key}="${value}"`)
      .join()}}`;
  return {
    interval: '1m',
    input_series: cases.flatMap(({ name, input }) =>
      input.map((each) => ({ series: selectorOf(each, name), values: each.values })),
    ),
    alert_rule_test: alerts.map((alertname) => ({
      alertname,
      eval_time: '90m',
      exp_alerts: cases.flatMap(({ name: job, fires = {} }) =>
        (fires[alertname] ?? []).map((labels) => ({
          exp_labels: alertname === 'NothingReports' ? labels : { ...labels, job },
        })),
      ),
    })),
  };
}

/** Without promtool the tests are skipped. In CI they run anyway, and fail. */
function canRunPromtool(): boolean {
  if (process.env.CI || !spawnSync('promtool', ['--version']).error) return true;
  process.stderr.write("Skipping the alert rules' tests. Found no promtool. Install Prometheus.\n");
  return false;
}

(canRunPromtool() ? describe : describe.skip)('the alert rules in the docs', () => {
  let folder: string;
  let alerts: string[];

  async function run(program: string, ...args: string[]): Promise<string> {
    const { stdout } = await promisify(execFile)(program, args, { cwd: folder }).catch((error) => {
      throw new Error(`${error.message}${error.stdout ?? ''}`);
    });
    return stdout;
  }

  beforeAll(async () => {
    folder = mkdtempSync(join(tmpdir(), 'alerts-'));
    await run(
      'sh',
      '-c',
      blocksOf('docs/operating/telemetry.md').find(({ code }) => code.includes(RULES))!.code,
    );
    alerts = readFileSync(join(folder, RULES), 'utf8').match(/(?<=alert: )\w+/g)!;
  });

  afterAll(() => rmSync(folder, { recursive: true }));

  test('are valid', async () => {
    expect(await run('promtool', 'check', 'rules', RULES)).toContain(
      `${alerts.length} rules found`,
    );
  });

  test('each have a case in which they fire', () => {
    expect(
      new Set([...CASES, ...SILENCES].flatMap(({ fires = {} }) => Object.keys(fires))),
    ).toEqual(new Set(alerts));
  });

  test('fire when they should, and only then', async () => {
    const tests = [CASES, ...SILENCES.map((each) => [each])].map((cases) => testOf(cases, alerts));
    // JSON is YAML too.
    writeFileSync(join(folder, 'cases.yml'), JSON.stringify({ rule_files: [RULES], tests }));

    expect(await run('promtool', 'test', 'rules', 'cases.yml')).toContain('SUCCESS');
  });
});
