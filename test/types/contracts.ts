import {
  BatchMember,
  Broadcast,
  BroadcastContext,
  bytesCodec,
  DeadLetter,
  DeadLetterHandler,
  defineChannel,
  defineSignal,
  defineStream,
  MessageContext,
  RedisPubSub,
  RedisStreams,
  StreamBatchHandler,
  StreamHandler,
} from 'nestjs-redis-messaging';
import * as v from 'valibot';
import { z } from 'zod';

type Sent = { total: string };
type Order = { total: number };
type Same<A, B> =
  (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
declare function typeOf<Actual>(value: Actual): {
  is<Expected>(proof: Same<Actual, Expected>): void;
};

const schema = z.object({ total: z.string().transform(Number) });
const Orders = defineStream('orders', { schema });
const Refunds = defineStream('refunds', {
  schema: v.object({ total: v.pipe(v.string(), v.transform(Number)) }),
});
const Plain = defineStream<Order>('plain');
const Files = defineStream('files', { codec: bytesCodec });
const Events = defineChannel('shop:{shopId}:user:{userId}', { schema });
const Signals = defineChannel('user:{userId}');
const News = defineChannel<Order>('news');
const Inbox = defineChannel<Order>('inbox:{userId}');
const group = { group: 'billing' };

export async function sending(streams: RedisStreams): Promise<void> {
  await streams.add(Orders, { total: '1' });
  await streams.add(Refunds, { total: '1' });
  await streams.add(Plain, { total: 1 });
  await streams.add(Files, Buffer.alloc(1));
  await streams.add('untyped', { anything: true });
  await streams.add(defineStream('untyped'), 1);
  await streams.cancel(Orders, await streams.schedule(Orders, { total: '1' }, { delay: '1m' }));
  // @ts-expect-error The sender gives the schema's input.
  await streams.add(Orders, { total: 1 });
  // @ts-expect-error The same with Valibot.
  await streams.add(Refunds, { total: 1 });
  // @ts-expect-error A field is missing.
  await streams.add(Plain, {});
  // @ts-expect-error The codec takes bytes.
  await streams.add(Files, 'text');
  // @ts-expect-error The payload is wrong.
  await streams.schedule(Orders, { total: 1 }, { delay: '1m' });
  // @ts-expect-error There are two times.
  await streams.schedule(Orders, { total: '1' }, { delay: '1m', at: new Date() });
  // @ts-expect-error A channel is no stream.
  await streams.add(News, { total: 1 });
}

export async function reading(streams: RedisStreams, ctx: MessageContext): Promise<void> {
  await streams.consume(Orders, group, (order) => typeOf(order).is<Order>(true));
  await streams.consume('untyped', group, (order: Order) => order);
  const Flat = defineStream<Order>('flat', { format: 'fields' });
  await streams.consume(Flat, group, (order) => typeOf(order).is<Sent>(true));
  // @ts-expect-error The handler gets the schema's output.
  await streams.consume(Orders, group, (order: Sent) => order);
  for await (const { payload } of streams.replay(Refunds)) typeOf(payload).is<Order>(true);
  typeOf(await ctx.step('a', async () => ({ at: new Date() }))).is<{ at: string }>(true);
}

export async function publishing(pubsub: RedisPubSub): Promise<void> {
  const mine = Events.for({ shopId: 1, userId: 'u' });
  await pubsub.publish(mine, { total: '1' });
  await pubsub.publish('untyped', 1);
  await pubsub.publish(Signals.for({ userId: 'u' }), 'anything');
  await pubsub.publish(News, { total: 1 });
  await pubsub.publish(Inbox.for({ userId: 'u' }), { total: 1 });
  pubsub.observe(mine).subscribe(({ payload }) => typeOf(payload).is<Order>(true));
  pubsub.observe(News).subscribe(({ payload }) => typeOf(payload).is<Order>(true));
  pubsub.observePattern(Events).subscribe(({ payload }) => typeOf(payload).is<Order>(true));
  pubsub.watch(News, () => 1);
  pubsub.watch(mine, () => 1);
  // @ts-expect-error The payload is wrong.
  await pubsub.publish(mine, { total: 1 });
  // @ts-expect-error The same without a schema.
  await pubsub.publish(News, { total: '1' });
  // @ts-expect-error The parameters are not filled in.
  await pubsub.publish(Events, { total: '1' });
  // @ts-expect-error The same for an observer.
  pubsub.observe(Signals);
  // @ts-expect-error A parameter is missing.
  Events.for({ userId: 'u' });
  // @ts-expect-error A parameter is misspelled.
  Signals.for({ userID: 'u' });
}

export class Handlers {
  @StreamHandler(Orders, group)
  withContext(_order: Order, _ctx: MessageContext): void {}

  @StreamHandler(Refunds, group)
  async withoutContext(_order: Order): Promise<void> {}

  @StreamHandler(Plain, group)
  withNothing(): void {}

  @StreamHandler('untyped', group)
  untyped(_order: Order, _ctx: MessageContext): void {}

  @StreamBatchHandler(Orders, group)
  batch(_members: BatchMember<Order>[]): void {}

  @DeadLetterHandler(Orders, group)
  letter(_letter: DeadLetter<Sent>, _ctx: MessageContext): void {}

  @Broadcast(Events)
  event(_order: Order, _ctx: BroadcastContext): void {}

  @Broadcast(News)
  news(_order: Order): void {}

  @Broadcast('untyped:*')
  signal(_text: string): void {}

  // @ts-expect-error The handler gets the schema's output.
  @StreamHandler(Orders, group)
  wrongPayload(_order: Sent): void {}

  // @ts-expect-error The handler needs more than the schema gives.
  @StreamHandler(Orders, group)
  narrowPayload(_order: Order & { id: string }): void {}

  // @ts-expect-error The context is of the other kind.
  @StreamHandler(Orders, group)
  wrongContext(_order: Order, _ctx: BroadcastContext): void {}

  // @ts-expect-error A batch is of members.
  @StreamBatchHandler(Orders, group)
  wrongBatch(_orders: Order[]): void {}

  // @ts-expect-error A letter's payload has not been through the schema.
  @DeadLetterHandler(Orders, group)
  wrongLetter(_letter: DeadLetter<Order>): void {}

  // @ts-expect-error The payload is wrong.
  @Broadcast(Events)
  wrongEvent(_order: Sent): void {}
}

const Exports = defineStream('exports', { schema, result: z.object({ at: z.coerce.date() }) });
const Packed = defineSignal(Orders, 'packed', { schema });
const Lost = defineSignal(Orders, 'lost', { schema: z.boolean() });

export async function jobsAndWaits(sender: RedisStreams, ctx: MessageContext) {
  const [by, sent, within] = [{ group: 'exporter' }, { total: '1' }, { timeout: '1d' }];
  typeOf(await (await sender.submit(Exports, sent, by)).result()).is<{ at: Date }>(true);
  typeOf((await sender.job(Exports, '1-0').status())?.result).is<{ at: Date } | undefined>(true);
  typeOf(await sender.request(defineStream<Sent, number>('prices'), sent, by)).is<number>(true);
  typeOf(await ctx.children('all', Exports, [sent], by)).is<PromiseSettledResult<{ at: Date }>[]>(
    true,
  );
  typeOf(await ctx.waitFor('packed', Packed.for(1), within)).is<Order | undefined>(true);
  const first = await ctx.waitForAny('any', [Packed.for(1), Lost.for(1)], within);
  if (first?.name === 'lost') typeOf(first.payload).is<boolean>(true);
  await ctx.step('at', () => new Date(), { undo: (at) => typeOf(at).is<string | undefined>(true) });
  await ctx.child('one', Exports, sent, {
    ...by,
    undo: (done) => typeOf(done).is<{ at: Date } | undefined>(true),
  });
  await sender.add(Exports, sent);

  // @ts-expect-error A job needs a group.
  await sender.submit(Exports, sent, {});
  // @ts-expect-error A child's payload is typed.
  await ctx.child('one', Exports, { total: 1 }, by);
  // @ts-expect-error A signal's payload is typed.
  await sender.signal(Packed.for(1), { total: 1 });
  // @ts-expect-error A signal needs its id.
  await ctx.waitFor('packed', Packed, within);
  // @ts-expect-error A wait needs a timeout.
  await ctx.waitFor('packed', Packed.for(1), {});
}

const OrderEvents = defineStream('events', {
  types: {
    placed: z.object({ id: z.number() }),
    paid: z.object({ id: z.number(), at: z.coerce.date<string>() }),
  },
  key: (event) => event.id,
  defaultType: 'placed',
});
const Doors = defineStream<{ opened: { by: string }; closed: null }>('doors', {
  types: ['opened', 'closed'],
});

export class Ledger {
  @StreamHandler(OrderEvents.types.paid, { group: 'a', instance: 'b' })
  paid(_event: { id: number; at: Date }): void {}

  // @ts-expect-error A placed event has no time.
  @StreamHandler(OrderEvents.types.placed, { group: 'a' })
  placed(_event: { id: number; at: Date }): void {}

  // @ts-expect-error The whole contract has both.
  @StreamHandler(OrderEvents, { group: 'b' })
  all(_event: { id: number; at: Date }): void {}
}

export async function events(sender: RedisStreams): Promise<void> {
  await sender.add(OrderEvents.types.paid, { id: 1, at: '2026-01-01' });
  await sender.add(Doors.types.opened, { by: 'ann' });
  defineStream('keyed', { schema: z.object({ id: z.number() }), key: ({ id }) => id });
  defineStream<{ id: string }>('keyed', { key: ({ id }) => id });

  // @ts-expect-error Each type has its own payload.
  await sender.add(OrderEvents.types.paid, { id: 1 });
  // @ts-expect-error There is no such type.
  await sender.add(Doors.types.locked, null);
}
