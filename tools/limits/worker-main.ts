import { GCProfiler } from 'node:v8';
import { Injectable, Module, type OnApplicationBootstrap } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import {
  type BatchMember,
  MessageContext,
  RedisMessagingAdmin,
  RedisMessagingModule,
  type RedisMessagingOptions,
  RedisStreams,
  StreamBatchHandler,
  StreamHandler,
  UnrecoverableError,
} from '../../libs/redis-messaging/src/index.js';
import { GROUP, type Job, type Progress, STREAM, type WorkerKind } from './protocol.js';

const progress: Progress = { succeeded: 0, longestWait: 0, peakHeap: 0, peakRss: 0 };
const collections = new GCProfiler();
collections.start();
let isMended = false;

@Injectable()
class Billing {
  @StreamHandler(STREAM, { group: GROUP, concurrency: 10, backoff: '1h' })
  handle({ outcome, sentAt }: Job, ctx: MessageContext): void {
    if (outcome === 'dead-letter' && !isMended)
      throw new UnrecoverableError('The card was declined.');
    if (outcome === 'retry' && ctx.attempt === 1) throw new Error('The provider is down.');
    if (sentAt) progress.longestWait = Math.max(progress.longestWait, Date.now() - sentAt);
    progress.succeeded++;
  }
}

@Injectable()
class BatchBilling {
  @StreamBatchHandler(STREAM, { group: GROUP })
  handle(members: BatchMember<Job>[]): void {
    progress.succeeded += members.length;
  }
}

@Injectable()
class Newsletter {
  @StreamHandler(STREAM, { group: GROUP, timeout: '3m' })
  async send(_: Job, ctx: MessageContext): Promise<void> {
    const text = 'x'.repeat(50_000);
    const mails = Array.from({ length: 10_000 }, (_none, index) => ({ index, text }));
    await ctx.children('mails', 'mails', mails, { group: GROUP }).catch((error: Error) => {
      if (!error.message.includes('more than this process can keep')) throw error;
    });
    progress.succeeded++;
  }

  @StreamHandler('mails', { group: GROUP })
  deliver(): void {}
}

/** Succeeds once when it has the job's first status, and once more when the job has ended. */
@Injectable()
class Caller implements OnApplicationBootstrap {
  constructor(private readonly streams: RedisStreams) {}

  onApplicationBootstrap(): void {
    this.streams.job(STREAM, process.argv[4]!).status$.subscribe({
      next: () => void (progress.succeeded ||= 1),
      complete: () => void (progress.succeeded += 1),
    });
  }
}

const PROVIDERS = { single: Billing, batch: BatchBilling, parent: Newsletter, caller: Caller };
const provider = PROVIDERS[process.argv[3] as WorkerKind];
const options = JSON.parse(process.argv[2]!) as RedisMessagingOptions;

@Module({ imports: [RedisMessagingModule.forRoot(options)], providers: [provider] })
class WorkerModule {}

/** The heap is at its largest just before a collection, which a timer would miss. */
function notePeaks(): void {
  for (const { beforeGC } of collections.stop().statistics) {
    progress.peakHeap = Math.max(progress.peakHeap, beforeGC.heapStatistics.usedHeapSize);
  }
  collections.start();
  progress.peakHeap = Math.max(progress.peakHeap, process.memoryUsage().heapUsed);
  progress.peakRss = process.resourceUsage().maxRSS * 1024;
}

process.on('disconnect', () => process.exit(1));
process.on('message', (message) => {
  if (message === 'redrive') {
    isMended = true;
    void app.get(RedisMessagingAdmin).redrive(STREAM);
  }
  notePeaks();
  process.send!(progress);
});

const app = await NestFactory.createApplicationContext(WorkerModule, { logger: ['fatal'] });
// As a monitor would, so that the statistics' scripts are timed too.
setInterval(() => void app.get(RedisMessagingAdmin).stats(STREAM), 1000);
