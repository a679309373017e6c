import { setTimeout as sleep } from 'node:timers/promises';
import { firstValueFrom } from 'rxjs';
import { spentOn } from '../meter.js';
import { GROUP, STREAM } from '../protocol.js';
import { Rig } from '../rig.js';
import { type Cost, growth, times } from './cost.js';

export const STREAM_COSTS: Record<string, Cost> = {
  '100 keyed followers resume together': () =>
    growth("Redis's CPU", [1, 100], 20, async (rig, followers) => {
      const { streams } = await rig.connect();
      const after = await streams.add(STREAM, 'first');
      await times(100_000, (index) => streams.add(STREAM, index, { key: `other-${index % 1000}` }));
      await times(followers, (index) => streams.add(STREAM, index, { key: `user-${index}` }));
      const resume = (index: number): Promise<unknown> =>
        firstValueFrom(streams.follow(STREAM, { after, key: `user-${index}` }));
      return (await spentOn(rig.redis, () => times(followers, resume))).cpuMs;
    }),

  'Ten processes, and 30,000 schedules due at once': () =>
    growth('commands', [1, 10], 2, async (rig, processes) => {
      const [first] = await times(processes, () => rig.connect());
      const at = new Date(Date.now() + 8000);
      await times(30_000, (index) => first!.streams.schedule(STREAM, index, { at }));
      const { commands } = await spentOn(rig.redis, async () => {
        while ((await rig.redis.xlen(STREAM)) < 30_000) await sleep(50);
      });
      return commands;
    }),

  '1,000,000 schedules fall due on one stream': () =>
    Rig.use(async (rig) => {
      const { streams } = await rig.connect();
      const due = Date.now() + 75_000;
      await times(1_000_000, (index) => streams.schedule(STREAM, index, { at: new Date(due) }));
      const delays: number[] = [];
      await streams.consume<number>('other', { group: GROUP }, (at) => {
        delays.push(Date.now() - at);
      });
      const others = [due, due + 1, due + 3000];
      for (const at of others) await streams.schedule('other', at, { at: new Date(at) });
      while (delays.length < others.length) await sleep(50);
      const value = Math.max(...delays);
      return [{ name: "another stream's are late by", value, limit: 1000, unit: 'ms' }];
    }),
};
