import { setTimeout as sleep } from 'node:timers/promises';
import type { Options } from '../options.js';
import type { Report } from '../report.js';
import { WAIT_TIMEOUT_MS } from '../timings.js';
import { cameTrue } from '../wait.js';
import type { Fault, Stage } from './fault.js';

/**
 * Deals the faults like cards, so that every kind comes once before any comes again. Each starts
 * at its own time, whether or not the earlier ones are over, unless it has to wait in a line.
 */
export async function injectFaults(options: Options, stage: Stage, report: Report): Promise<void> {
  const deck: Fault[] = [];
  while (deck.length < options.faults) deck.push(...stage.random.shuffled(options.kinds));
  const spacing = (options.seconds * 1000) / options.faults;
  const lines = new Map<string, Promise<void>>();

  await Promise.all(
    deck.slice(0, options.faults).map(async (fault, index) => {
      const random = stage.random.fork();
      await sleep(random.between(index * spacing, (index + 1) * spacing));
      const run = (): Promise<void> => injectUntilSeen(fault, { ...stage, random }, report);
      if (!fault.line) return run();
      const turn = (lines.get(fault.line) ?? Promise.resolve()).then(run);
      lines.set(fault.line, turn);
      return turn;
    }),
  );
}

async function injectUntilSeen(fault: Fault, stage: Stage, report: Report): Promise<void> {
  if (await cameTrue(() => fault.inject(stage), 2 * WAIT_TIMEOUT_MS)) report.fault(fault.name);
  else report.violation('a fault took no effect', fault.name);
}
