import {
  DeadLetter,
  DeadLetterHandler,
  defineQueue,
  defineStream,
  MessageContext,
  QueueHandler,
  RedisMessagingHealth,
  RedisQueues,
  RedisStreams,
  StreamBatchHandler,
  StreamHandler,
} from 'nestjs-redis-messaging';
import { deliver, TestMessaging } from 'nestjs-redis-messaging/testing';
import { z } from 'zod';

type Sent = { total: string };
type Invoice = { total: number };

const schema = z.object({ total: z.string().transform(Number) });
const Invoices = defineQueue('invoices', { schema });
const Orders = defineStream('orders', { schema });

export async function pushing(queues: RedisQueues, streams: RedisStreams): Promise<void> {
  await queues.push(Invoices, { total: '5' });
  await queues.push('emails', 'anything');
  // @ts-expect-error The sender gives the schema's input.
  await queues.push(Invoices, { total: 5 });
  // @ts-expect-error A stream is no queue.
  await queues.push(Orders, { total: '5' });
  // @ts-expect-error A queue is no stream.
  await streams.add(Invoices, { total: '5' });
}

export async function inspecting(
  health: RedisMessagingHealth,
  messaging: TestMessaging,
  app: Parameters<typeof deliver>[0],
): Promise<[Sent[], DeadLetter<Sent>[]]> {
  await health.check('jobs', { limits: [{ stream: Invoices, maxLag: 10 }] });
  await deliver(app, Invoices, { total: '5' });
  // @ts-expect-error It takes what a sender would give.
  await deliver(app, Invoices, { total: 5 });
  return [messaging.pushed(Invoices), await messaging.deadLetters(Invoices)];
}

export class Handlers {
  @QueueHandler(Invoices, { rateLimit: { max: 10, per: '1s' } })
  right(_invoice: Invoice, _ctx: MessageContext): void {}

  // @ts-expect-error The handler gets the schema's output.
  @QueueHandler(Invoices)
  wrong(_invoice: Sent): void {}

  // @ts-expect-error A queue has no groups.
  @QueueHandler('emails', { group: 'mail' })
  grouped(): void {}

  // @ts-expect-error A job has no key.
  @QueueHandler('emails', { ordered: true })
  orderedQueue(): void {}

  @DeadLetterHandler(Invoices, { group: 'invoices' })
  letter(_letter: DeadLetter<Sent>): void {}

  @StreamHandler(Orders, { group: 'billing', ordered: { by: 'user_id' } })
  ordered(_order: Invoice): void {}

  // @ts-expect-error A batch has many keys.
  @StreamBatchHandler('orders', { group: 'billing', perKey: { concurrency: 1 } })
  limitedBatch(): void {}

  // @ts-expect-error A limit needs its period.
  @StreamHandler('orders', { group: 'billing', rateLimit: { max: 10 } })
  endless(): void {}
}
