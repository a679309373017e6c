import {
  defineStream,
  MessageContext,
  RedisStreams,
  type StreamContract,
  StreamHandler,
} from 'nestjs-redis-messaging';
import { type Observable, of } from 'rxjs';
import * as v from 'valibot';
import { z } from 'zod';

const group = { group: 'exporter' };
const result = z.object({ url: z.string(), state: z.enum(['new', 'old']) });
type Export = z.input<typeof result>;
declare const done: Export;

const Exports = defineStream('exports', { schema: z.object({ id: z.number() }), result });
const Counts = defineStream('counts', { result: z.string().transform(Number) });
const Times = defineStream('times', { result: v.object({ at: v.array(v.string()) }) });
const Maybe = defineStream('maybe', { result: z.number().optional() });
const Prices = defineStream<string, number>('prices');
const Events = defineStream('events', { types: { placed: z.number() }, result });
const Plain = defineStream<string>('plain');

export const annotated: StreamContract<{ id: number }, { id: number }, Export> = Exports;
export const explicit = defineStream<string, number>('counts', {
  result: z.string().transform(Number),
});

export class Right {
  @StreamHandler(Exports, group)
  value(): Export {
    return done;
  }

  @StreamHandler(Exports, group)
  async cancels({ id }: { id: number }, ctx: MessageContext) {
    if (id === 0) return ctx.cancel('There is nothing to export.');
    return done;
  }

  @StreamHandler(Exports, group)
  observable(): Observable<Export> {
    return of(done);
  }

  @StreamHandler(Events.types.placed, group)
  async promisedObservable() {
    return of(done);
  }

  @StreamHandler(Exports, group)
  async listens(): Promise<void> {}

  @StreamHandler(Exports, group)
  async intercepted(): Promise<unknown> {
    return 1;
  }

  @StreamHandler(Counts, group)
  theSchemasInput(): string {
    return '1';
  }

  @StreamHandler(Times, group)
  asJson(): { at: readonly Date[] } {
    return { at: [] };
  }

  @StreamHandler(Maybe, group)
  optional(): number | undefined {
    return undefined;
  }

  @StreamHandler(Plain, group)
  noResult(): Date {
    return new Date();
  }
}

export class Wrong {
  // @ts-expect-error A member is missing.
  @StreamHandler(Exports, group)
  async promise() {
    return { url: '' };
  }

  // @ts-expect-error One path returns nothing.
  @StreamHandler(Exports, group)
  sometimes(): Export | undefined {
    return undefined;
  }

  // @ts-expect-error The Observable's values are wrong.
  @StreamHandler(Events.types.placed, group)
  observable(): Observable<string> {
    return of('');
  }

  // @ts-expect-error That is the schema's output.
  @StreamHandler(Counts, group)
  output(): number {
    return 1;
  }

  // @ts-expect-error A contract with no schema has a result too.
  @StreamHandler(Prices, group)
  async price(_item: string, ctx: MessageContext) {
    return ctx.attempt > 1 ? ctx.cancel('Too late.') : 'free';
  }
}

export async function consume(streams: RedisStreams): Promise<void> {
  await streams.consume(Exports, group, ({ id }) => ({ url: id.toFixed(), state: 'new' }));
  await streams.consume(Exports, group, async ({ id }, ctx) => {
    if (id === 0) return ctx.cancel('There is nothing to export.');
    return { url: '', state: 'old' };
  });
  await streams.consume(Exports, group, () => of(done));
  await streams.consume(Exports, group, async () => {});
  await streams.consume(Times, group, () => ({ at: [new Date()] }));
  await streams.consume('exports', group, () => 1);
  await streams.consume<string>('exports', group, (text) => text.length);

  // @ts-expect-error There is no such state.
  await streams.consume(Exports, group, async ({ id }) => ({ url: id.toFixed(), state: 'lost' }));
  // @ts-expect-error The Observable's values are wrong.
  await streams.consume(Prices, group, () => of('free'));
}
