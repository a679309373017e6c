import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { type AddressInfo, connect, createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { RedisMessagingError } from '../errors.js';

export const LOOPBACK = '127.0.0.1';
/** The servers that are running, which must not outlive this process. */
const children: Set<ChildProcess> = new Set();

function killChildren(): void {
  for (const child of children) child.kill('SIGKILL');
}

const START_TIMEOUT_MS = 30_000;
const PORT_ATTEMPTS = 5;
const KEPT_OUTPUT_CHARS = 4_000;

/** A Redis or Valkey server program. */
export interface ServerBinary {
  path: string;
  /** Added to the server's environment. */
  env?: NodeJS.ProcessEnv;
}

export interface SpawnOptions {
  /** Default: a free one. */
  port?: number;
  args?: readonly string[];
  /** Keeps the terminal's Ctrl-C from the server, so that its clients can stop first. */
  detached?: boolean;
}

export interface ServerProcess {
  readonly port: number;
  readonly pid: number;
  /** Resolves once the process is gone, for whatever reason. */
  readonly closed: Promise<void>;
  /** Sends the signal and resolves once the process is gone. */
  end(signal: NodeJS.Signals): Promise<void>;
}

/** Runs a server on loopback and resolves once it answers. */
export async function spawnServer(
  binary: ServerBinary,
  options: SpawnOptions = {},
): Promise<ServerProcess> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await spawnOn(options.port ?? (await freePort()), binary, options);
    } catch (error) {
      // Another process can take a free port before the server binds it.
      const lostRace = options.port === undefined && /already in use/i.test(String(error));
      if (!lostRace || attempt === PORT_ATTEMPTS) throw error;
    }
  }
}

/** A loopback port that nothing listened on a moment ago. */
async function freePort(): Promise<number> {
  const probe = createServer().listen(0, LOOPBACK);
  await once(probe, 'listening');
  const { port } = probe.address() as AddressInfo;
  await once(probe.close(), 'close');
  return port;
}

async function spawnOn(
  port: number,
  binary: ServerBinary,
  { args = [], detached = false }: SpawnOptions,
): Promise<ServerProcess> {
  const child = spawn(binary.path, ['--bind', LOOPBACK, '--port', String(port), ...args], {
    env: { ...process.env, ...binary.env },
    stdio: ['ignore', 'pipe', 'pipe'],
    detached,
  });
  let output = '';
  let listening = false;
  let running = true;
  const record = (text: unknown): void => {
    output += String(text);
    // Only its own log shows that the port is this server's, and not one that was there before.
    listening ||= /ready to accept connections|sentinel id is/i.test(output);
    output = output.slice(-KEPT_OUTPUT_CHARS);
  };
  child.stdout.on('data', record);
  child.stderr.on('data', record);
  child.on('error', record);

  if (children.size === 0) process.once('exit', killChildren);
  children.add(child);
  const closed = new Promise<void>((resolve) => {
    child.once('close', () => {
      running = false;
      children.delete(child);
      if (children.size === 0) process.off('exit', killChildren);
      resolve();
    });
  });
  const end = (signal: NodeJS.Signals): Promise<void> => {
    child.kill(signal);
    return closed;
  };

  const deadline = Date.now() + START_TIMEOUT_MS;
  while (!(listening && (await answers(port)))) {
    if (!running || Date.now() > deadline) {
      await end('SIGKILL');
      throw new RedisMessagingError(
        'BOOT_FAILED',
        `${binary.path} did not start on port ${port}:\n${output.trim()}`,
      );
    }
    await sleep(5);
  }
  return { port, pid: child.pid!, closed, end };
}

/** Any reply will do, since a server with a password refuses the `PING`. */
function answers(port: number): Promise<boolean> {
  return new Promise((resolve) => {
    let replied = false;
    const socket = connect(port, LOOPBACK, () => socket.write('PING\r\n'));
    socket.setTimeout(1_000, () => socket.destroy());
    socket.on('data', () => {
      replied = true;
      socket.destroy();
    });
    socket.on('error', () => socket.destroy());
    socket.on('close', () => resolve(replied));
  });
}
