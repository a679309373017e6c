import { checkFree, readPort } from './start-port.js';
import { Processes } from './start-processes.js';

interface Server {
  stop(): Promise<void>;
}

/** What a sample starts itself with. */
export interface Launch {
  readonly port: number;
  /** PORT was 0, so the next start gets another port. */
  readonly isAnyPort: boolean;
  readonly processes: Processes;
  /** Has the server stopped at the end, even if Ctrl-C comes while it is starting. */
  readonly own: <T extends Server>(starting: Promise<T>) => Promise<T>;
}

/** Runs a sample app until Ctrl-C. `start` resolves to the text to print once it is up. */
export async function runSample(
  name: string,
  command: string,
  start: (launch: Launch) => Promise<string>,
): Promise<void> {
  const processes = new Processes();
  const servers: Promise<Server | undefined>[] = [];
  const own: Launch['own'] = (starting) => {
    servers.push(starting.catch(() => undefined));
    return starting;
  };
  let interrupted = false;
  const interruption = new Promise<void>((resolve) => {
    // Not `once`: npm passes Ctrl-C on, so it arrives twice.
    for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) {
      process.on(signal, () => {
        interrupted = true;
        resolve();
      });
    }
  });

  try {
    const wanted = readPort(process.env.PORT);
    const port = await checkFree(wanted, command);
    const started = start({ port, isAnyPort: wanted === 0, processes, own });
    const welcome = await Promise.race([interruption, started]);
    if (welcome) console.log(`${welcome}\n\nCtrl-C stops everything.`);
    await interruption;
  } catch (error) {
    if (!interrupted) {
      console.error(`\nThe ${name} did not start. ${(error as Error).message}`);
      process.exitCode = 1;
    }
  } finally {
    // The servers go last, because the processes need them to finish their work.
    await processes.stop();
    for (const server of servers) await (await server)?.stop();
  }
}
