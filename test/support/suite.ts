import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { captureLogs } from './logs.js';
import { Scenario } from './scenario.js';
import { startTopology, TOPOLOGY, type Topology } from './topology.js';
import { until } from './until.js';

const BODY_TIMEOUT_MS = 45_000;
const CLEAN_UP_TIMEOUT_MS = 30_000;
const HANDLES = ['TCPSocketWrap', 'TCPServerWrap', 'ProcessWrap', 'Timeout'];
/** A test that brings a server of its own would do the same on every topology. */
const OWN_SERVER = /\b(t\.(server|cluster|sentinel)|breakableRedis|replicaPair)\(/;

type Body = (t: Scenario) => Promise<void>;

/**
 * Starts the topology for this file, and gives the function that declares its tests. They run
 * side by side, since they mostly wait. The file fails if they leave a handle open.
 */
export function scenarios(): (name: string, body: Body) => void {
  let topology: Topology;
  let handlesBefore: string[];
  let count = 0;

  beforeAll(async () => {
    handlesBefore = process.getActiveResourcesInfo();
    topology = await startTopology();
  });

  afterAll(async () => {
    await topology.stop();
    await until(() => handlesBeyond(handlesBefore).length === 0, 5_000).catch(() => {
      expect(handlesBeyond(handlesBefore)).toEqual([]);
    });
  });

  return (name, body) => {
    const id = `t${++count}`;
    const timeout = BODY_TIMEOUT_MS + CLEAN_UP_TIMEOUT_MS;
    const isRepeat = TOPOLOGY !== 'single' && OWN_SERVER.test(String(body));
    (isRepeat ? test.skip : test.concurrent)(
      name,
      () => run(new Scenario(topology, id), body),
      timeout,
    );
  };
}

/** Has a deadline of its own, because Jest's would skip the clean-up and leave processes behind. */
async function run(scenario: Scenario, body: Body): Promise<void> {
  let timer: NodeJS.Timeout | undefined;
  const deadline = new Promise<never>((_, reject) => {
    timer = setTimeout(reject, BODY_TIMEOUT_MS, new Error(`Hung for ${BODY_TIMEOUT_MS} ms`));
  });
  try {
    await Promise.race([captureLogs(scenario.logs, () => body(scenario)), deadline]);
  } finally {
    clearTimeout(timer);
    await scenario.end();
  }
}

function handlesBeyond(before: readonly string[]): string[] {
  const now = process.getActiveResourcesInfo();
  const countIn = (handles: readonly string[], kind: string): number =>
    handles.filter((handle) => handle === kind).length;
  return HANDLES.filter((kind) => countIn(now, kind) > countIn(before, kind));
}
