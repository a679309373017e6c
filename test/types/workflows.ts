import {
  DeadLetterHandler,
  MessageContext,
  QueueHandler,
  RedisMessagingModule,
  Repeat,
  StreamHandler,
} from 'nestjs-redis-messaging';
import type { RedisStreamsContext } from 'nestjs-redis-messaging/microservices';
import type { DeliveryOutcome } from 'nestjs-redis-messaging/testing';

const options = { version: 2, onExhausted: 'undo' } as const;

export const module = RedisMessagingModule.forRoot({
  connection: 'redis://localhost',
  defaults: options,
  overrides: [{ stream: 'orders', ...options }],
});

export class Handlers {
  @StreamHandler('orders', { group: 'shop', ...options })
  @QueueHandler('mails', options)
  @DeadLetterHandler('orders', { group: 'shop', ...options })
  @Repeat('report', { every: '1h', ...options })
  all(): void {}

  // @ts-expect-error There is no such choice.
  @StreamHandler('orders', { group: 'shop', onExhausted: 'refund' })
  wrong(): void {}
}

export async function steps(ctx: MessageContext, transport: RedisStreamsContext): Promise<string> {
  const label: string = await ctx.step(
    'label',
    async (key, { signal, attempt }) => `${key} ${signal.aborted} ${attempt.toFixed()}`,
    { retries: 10, backoff: '30s', timeout: '10s', undo: (made) => made?.length },
  );
  await ctx.step('mail', () => {}, { retries: 1, backoff: (attempt) => attempt * 1000 });
  if (ctx.version >= transport.getMessage().version) return ctx.cancel('Too new.');

  // @ts-expect-error The version is the message's.
  ctx.version = 2;
  // @ts-expect-error A cancel needs its reason.
  await ctx.cancel();
  // @ts-expect-error A timeout is a duration.
  await ctx.step('late', () => {}, { timeout: new Date() });
  // @ts-expect-error A child has the retries of its own handler.
  await ctx.child('print', 'labels', 1, { group: 'printer', retries: 1 });
  return label;
}

export function undoneBy(outcome: DeliveryOutcome): string[] {
  return outcome.status === 'cancelled' ? [outcome.reason, ...outcome.undone] : [];
}
