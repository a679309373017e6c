import { afterAll, beforeAll, test } from '@jest/globals';
import { captureLogs } from './logs.js';
import { Scenario } from './scenario.js';
import { startTopology, TOPOLOGY, type Topology } from './topology.js';

const BODY_TIMEOUT_MS = 90_000;
const CLEAN_UP_TIMEOUT_MS = 30_000;

type Body = (t: Scenario) => Promise<void>;

interface Declare {
  (name: string, body: Body): void;
  /** For a test that starts its own servers. It would do the same on every topology, so it runs on one. */
  ownServer: (name: string, body: Body) => void;
}

/**
 * Starts the topology for this file, and gives the function that declares its tests. They run
 * side by side, since they mostly wait.
 */
export function scenarios(): Declare {
  let topology: Topology;
  let count = 0;

  beforeAll(async () => {
    topology = await startTopology();
  });

  afterAll(() => topology.stop());

  const declareWith =
    (declare: typeof test.skip | typeof test.concurrent) => (name: string, body: Body) => {
      const id = `t${++count}`;
      declare(
        name,
        () => run(new Scenario(topology, id), body),
        BODY_TIMEOUT_MS + CLEAN_UP_TIMEOUT_MS,
      );
    };
  return Object.assign(declareWith(test.concurrent), {
    ownServer: declareWith(TOPOLOGY === 'single' ? test.concurrent : test.skip),
  });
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
