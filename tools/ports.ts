import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { LOOPBACK } from '../libs/redis-messaging/src/testing/spawn-server.js';

// The system hands out ports from 32,768 up, so one of those can be taken while its server starts or
// restarts. These ports lie below, and each Jest worker has its own range of them.
const RANGE_SIZE = 2_000;
const RANGES = 10;
const FIRST_PORT = 12_000 + (Number(process.env.JEST_WORKER_ID ?? 0) % RANGES) * RANGE_SIZE;
const ATTEMPTS = 5;

let next = randomInt(RANGE_SIZE);

/** A loopback port that nothing listens on, and that no other test of this run will be given. */
export async function freePort(): Promise<number> {
  for (let tried = 1; ; tried++) {
    const port = FIRST_PORT + (next++ % RANGE_SIZE);
    const probe = createServer().listen(port, LOOPBACK);
    try {
      await once(probe, 'listening');
      await once(probe.close(), 'close');
      return port;
    } catch (error) {
      if (tried === RANGE_SIZE) throw error;
    }
  }
}

/** Starts a server on a free port, and on another if some other program takes that one first. */
export async function onFreePort<Server>(
  launch: (port: number) => Promise<Server>,
): Promise<[number, Server]> {
  for (let attempt = 1; ; attempt++) {
    const port = await freePort();
    try {
      return [port, await launch(port)];
    } catch (error) {
      if (!/already in use/i.test(String(error)) || attempt === ATTEMPTS) throw error;
    }
  }
}
