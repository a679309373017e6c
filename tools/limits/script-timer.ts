import { setTimeout as sleep } from 'node:timers/promises';
import type { Redis } from 'ioredis';
import { cpuMsIn } from './meter.js';

type SlowCommand = [id: number, at: number, microseconds: number, words: string[]];

/**
 * Times scripts from `SLOWLOG`. That goes by the wall clock, which runs on while a busy machine
 * keeps Redis off the CPU. So the log is read often, beside Redis's own CPU time: no script can
 * have used more than the whole server did between two readings.
 */
export class ScriptTimer {
  /** In milliseconds, by the wall clock. */
  longest = 0;
  /** An upper bound on any script's CPU time, in milliseconds. */
  costliest = 0;
  private cpuTime = 0;
  private isStopped = false;
  private readonly finished: Promise<void>;

  constructor(private readonly redis: Redis) {
    this.finished = this.keepReading();
  }

  stop(): Promise<void> {
    this.isStopped = true;
    return this.finished;
  }

  private async keepReading(): Promise<void> {
    while (!this.isStopped) {
      await sleep(5);
      await this.read();
    }
  }

  private async read(): Promise<void> {
    const replies = await this.redis.multi().info('cpu').slowlog('GET', -1).slowlog('RESET').exec();
    const [info, log] = replies!.map(([, reply]) => reply) as [string, SlowCommand[]];
    const cpuTime = cpuMsIn(info);
    for (const [, , microseconds, [command]] of log) {
      if (!/^eval/i.test(command!)) continue;
      const time = microseconds / 1000;
      this.longest = Math.max(this.longest, time);
      this.costliest = Math.max(this.costliest, Math.min(time, cpuTime - this.cpuTime));
    }
    this.cpuTime = cpuTime;
  }
}
