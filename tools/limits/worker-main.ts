import { GCProfiler } from 'node:v8';
import { Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import {
  type BatchMember,
  MessageContext,
  RedisMessagingAdmin,
  RedisMessagingModule,
  type RedisMessagingOptions,
  StreamBatchHandler,
  StreamHandler,
  UnrecoverableError,
} from '../../libs/redis-messaging/src/index.js';
import { GROUP, type Job, type Progress, STREAM } from './protocol.js';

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

const provider = process.argv[3] === 'batch' ? BatchBilling : Billing;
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
