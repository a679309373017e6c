import { AsyncLocalStorage } from 'node:async_hooks';
import { expect } from '@jest/globals';
import {
  applyDecorators,
  BadRequestException,
  Catch,
  ClassSerializerInterceptor,
  Controller,
  ForbiddenException,
  Inject,
  Injectable,
  ParseIntPipe,
  Scope,
  ServiceUnavailableException,
  SetMetadata,
  UnauthorizedException,
  UseFilters,
  UseGuards,
  UseInterceptors,
  UsePipes,
  ValidationPipe,
} from '@nestjs/common';
import { APP_FILTER, APP_GUARD, APP_INTERCEPTOR, Reflector, REQUEST } from '@nestjs/core';
import { IsInt } from 'class-validator';
import {
  Broadcast,
  DeadLetter,
  DeadLetterHandler,
  StreamBatchHandler,
  StreamHandler,
  UnrecoverableError,
} from 'nestjs-redis-messaging';
import { catchError, EMPTY, of, retry, Subject, take, tap, throwError } from 'rxjs';
import { decline } from '../support/handlers.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();
const OPTIONS = { group: GROUP, retries: 1, backoff: 1 };

class OrderDto {
  @IsInt() amount!: number;
}

@Catch()
class HttpFilter {
  catch(_error, host) {
    host.switchToHttp().getResponse().status(500);
  }
}

const guard = (canActivate) => UseGuards({ canActivate });
const pipe = (transform) => UsePipes({ transform });
const filter = (report) => UseFilters({ catch: report });
const interceptor = (change) => UseInterceptors({ intercept: (_, next) => change(next.handle()) });
const throwing = (error) => () => Promise.reject(error);
const swallow = interceptor((source) => source.pipe(catchError(() => of('fine'))));

function handlerWith(t, decorators, behave: (order) => unknown = () => {}) {
  class Billing {
    static orders: unknown[] = [];

    @StreamHandler(t.stream, OPTIONS)
    @applyDecorators(...decorators)
    charge(order: OrderDto) {
      Billing.orders.push(order);
      return behave(order);
    }
  }
  return Billing;
}

// prettier-ignore
const failures: [name: string, decorators: any[], behave: any, reason: string, message: RegExp][] = [
  ['a guard that says no', [guard(() => false)], undefined, 'unrecoverable', /refused the message/],
  ['a guard with no answer', [guard(() => EMPTY)], undefined, 'unrecoverable', /refused/],
  ["a guard's 401", [guard(throwing(new UnauthorizedException('no token')))], undefined, 'unrecoverable', /no token/],
  ["a guard's database error", [guard(decline)], undefined, 'failed', /declined/],
  ["a guard's 503", [guard(throwing(new ServiceUnavailableException('down')))], undefined, 'failed', /down/],
  ['a guard for HTTP', [guard((call) => call.switchToHttp().getRequest())], undefined, 'failed', /Billing.charge handles a message/],
  ['a wrong DTO', [UsePipes(ValidationPipe)], undefined, 'invalid', /amount must be an integer/],
  ['a wrong DTO, swallowed', [UsePipes(ValidationPipe), swallow, filter(() => 'fine')], undefined, 'invalid', /amount/],
  ["a pipe's database error", [pipe(decline)], undefined, 'failed', /declined/],
  ["the handler's own 400", [pipe((value) => value)], throwing(new BadRequestException('mine')), 'failed', /^mine$/],
  ["the handler's own 403", [guard(() => true)], throwing(new ForbiddenException('mine')), 'failed', /^mine$/],
  ['an error that an interceptor swallows', [swallow], decline, 'failed', /declined/],
  ["an Observable's error, swallowed", [swallow], () => throwError(() => new Error('late')), 'failed', /late/],
  ["an inner interceptor's error, swallowed", [swallow, interceptor(decline)], undefined, 'failed', /declined/],
  ['an interceptor that returns nothing', [interceptor(() => {})], undefined, 'failed', /must return an Observable/],
  ['an error that a filter swallows', [filter(async () => {})], decline, 'failed', /declined/],
  ['an error that meets an HTTP filter', [UseFilters(HttpFilter)], decline, 'failed', /declined/],
  ['an error that a filter replaces', [filter(() => throwError(() => new UnrecoverableError('stop')))], decline, 'unrecoverable', /stop/],
];

for (const [name, decorators, behave, reason, message] of failures) {
  scenario(`${name} ends as a dead letter, '${reason}'`, async (t) => {
    const handler = handlerWith(t, decorators, behave);
    const app = await t.boot([handler]);
    await app.streams.add(t.stream, { amount: 'ten' });

    const [letter] = await app.untilDeadLetters(t.stream, 1);
    expect(letter).toMatchObject({ reason, attempts: reason === 'failed' ? 2 : 1 });
    expect(letter.error.message).toMatch(message);
    expect(handler.orders).toHaveLength(behave ? letter.attempts : 0);
  });
}

scenario("enhancers are injected, and run in Nest's order", async (t) => {
  const seen: unknown[] = [];
  const note = (what) => seen.push(what) > 0;
  @Injectable()
  class Roles {
    constructor(private readonly reflector: Reflector) {}
    canActivate(call) {
      const rpc = call.switchToRpc();
      const role = this.reflector.get('role', call.getHandler());
      return note([call.getClass().name, role, rpc.getData(), rpc.getContext().group]);
    }
  }
  @Controller()
  @UseGuards(Roles)
  class Billing {
    @StreamHandler(t.stream, OPTIONS)
    @SetMetadata('role', 'clerk')
    @guard(() => note('method guard'))
    @interceptor((source) => note('before') && source.pipe(tap(note)))
    @UsePipes(new ValidationPipe({ transform: true }))
    charge(order: OrderDto) {
      note(order instanceof OrderDto);
      return 'result';
    }
  }
  const app = await t.bootModule({ imports: [t.module()], controllers: [Billing] });
  await app.streams.add(t.stream, { amount: 1 });
  await t.drained();

  const first = ['Billing', 'clerk', { amount: 1 }, GROUP];
  expect(seen).toEqual([first, 'method guard', 'before', true, 'result']);
});

scenario('the nearest filter that catches an error gets it as it was thrown', async (t) => {
  const caught: unknown[] = [];
  const filterOf = (name, ...types) => {
    @Catch(...types)
    class Filter {
      catch = (error) => caught.push([name, error.constructor]);
    }
    return new Filter();
  };
  const filters = [filterOf('all'), filterOf('400', BadRequestException), filterOf('', RangeError)];
  const app = await t.boot([handlerWith(t, [UsePipes(ValidationPipe), UseFilters(...filters)])]);
  await app.streams.add(t.stream, {});
  await app.untilDeadLetters(t.stream, 1);
  expect(caught).toEqual([['400', BadRequestException]]);
});

scenario('an Observable is awaited to its end, though an interceptor leaves early', async (t) => {
  const progress = new Subject();
  const app = await t.boot([
    handlerWith(t, [interceptor((source) => source.pipe(take(1)))], () => progress),
  ]);
  await app.streams.add(t.stream, 1);
  await until(() => progress.observed);
  progress.next('half');
  await app.admin.stats(t.stream);
  progress.error(new UnrecoverableError('second half'));
  expect((await app.untilDeadLetters(t.stream, 1))[0].error.message).toBe('second half');
});

scenario("an interceptor's retry mends a failure, inside its async context", async (t) => {
  const storage = new AsyncLocalStorage();
  const stores: unknown[] = [];
  const retrying = UseInterceptors({
    intercept: (_, next) => storage.run('trace', () => next.handle()).pipe(retry(2)),
  });
  const behave = () => (stores.push(storage.getStore()) < 3 ? decline() : EMPTY);
  const app = await t.boot([handlerWith(t, [retrying], behave)]);
  await app.streams.add(t.stream, 1);
  await t.drained();
  expect(stores).toEqual(['trace', 'trace', 'trace']);
  expect(await app.admin.deadLetters(t.stream)).toEqual([]);
});

scenario('global enhancers written for HTTP leave a handler and its error alone', async (t) => {
  const app = await t.boot([
    handlerWith(t, [guard(() => true)], decline),
    { provide: APP_GUARD, useValue: { canActivate: () => false } },
    { provide: APP_FILTER, useClass: HttpFilter },
    { provide: APP_INTERCEPTOR, useClass: ClassSerializerInterceptor },
  ]);
  await app.streams.add(t.stream, 1);
  expect(await app.untilDeadLetters(t.stream, 1)).toMatchObject([
    { reason: 'failed', error: { message: 'card declined' } },
  ]);
});

scenario('two messages at once each get their own request-scoped instance', async (t) => {
  const gate = t.gate();
  const tenants: Tenant[] = [];
  @Injectable({ scope: Scope.REQUEST })
  class Tenant {
    isChecked = false;
    constructor(@Inject(REQUEST) readonly ctx) {}
  }
  @Injectable()
  class Ledger {
    constructor(readonly tenant: Tenant) {}
    canActivate = () => (this.tenant.isChecked = true);
  }
  @Injectable()
  class Billing {
    constructor(private readonly ledger: Ledger) {}
    @StreamHandler(t.stream, { group: GROUP, concurrency: 2 })
    @UseGuards(Ledger)
    charge() {
      tenants.push(this.ledger.tenant);
      return gate.opened;
    }
  }
  const app = await t.boot([Tenant, Ledger, Billing, { provide: 'alias', useExisting: Billing }]);
  const ids = await app.addAll(t.stream, [1, 2]);
  await until(() => tenants.length === 2);
  expect(new Set(tenants.map(({ ctx }) => ctx.id))).toEqual(new Set(ids));
  expect(tenants.map(({ isChecked }) => isChecked)).toEqual([true, true]);
});

for (const how of ['class', 'factory']) {
  scenario(`a transient ${how} gives a new instance for each message`, async (t) => {
    const instances = new Set();
    @Injectable({ scope: Scope.TRANSIENT })
    class Billing {
      @StreamHandler(t.stream, OPTIONS)
      charge() {
        instances.add(this);
      }
    }
    const factory = { provide: Billing, useFactory: () => new Billing(), scope: Scope.TRANSIENT };
    const app = await t.boot([how === 'class' ? Billing : factory]);
    await app.addAll(t.stream, [1, 2]);
    await t.drained();
    expect(instances.size).toBe(2);
  });
}

scenario('a guard that Nest never made stops the boot, and an override keeps it', async (t) => {
  class Closed {
    canActivate = () => false;
  }
  class Override extends handlerWith(t, [UseGuards(Closed)]) {
    override charge() {}
  }
  const provider = { provide: 'billing', useValue: new Override() };
  await expect(t.boot([provider])).rejects.toThrow(
    /Override.charge: .* Add Closed to the providers/,
  );

  const app = await t.boot([provider, Closed]);
  await app.streams.add(t.stream, 1);
  expect(await app.untilDeadLetters(t.stream, 1)).toMatchObject([{ reason: 'unrecoverable' }]);
});

function batchHandler(t, validation, handled: unknown[] = []) {
  class Billing {
    @StreamBatchHandler(t.stream, { group: GROUP, size: 4, wait: '10s' })
    @guard((call) => call.switchToRpc().getData().amount !== 13)
    @UsePipes(validation)
    charge(members) {
      handled.push(members.map(({ payload }) => payload));
    }
  }
  return Billing;
}

scenario('in a batch, a member that a guard or a pipe refuses fails alone', async (t) => {
  const batches: unknown[] = [];
  const validation = new ValidationPipe({ expectedType: OrderDto, whitelist: true });
  const app = await t.boot([batchHandler(t, validation, batches)]);
  await app.addAll(t.stream, [{ amount: 1, extra: 1 }, { amount: 13 }, {}, { amount: 2 }]);
  await t.drained();

  expect(batches).toEqual([[{ amount: 1 }, { amount: 2 }]]);
  const letters = await app.admin.deadLetters(t.stream);
  expect(letters.map(({ reason }) => reason).sort()).toEqual(['invalid', 'unrecoverable']);
});

scenario('a ValidationPipe that would check nothing in a batch stops the boot', async (t) => {
  for (const validation of [ValidationPipe, new ValidationPipe()]) {
    await expect(t.boot([batchHandler(t, validation)])).rejects.toThrow(/charge: .*expectedType/);
  }
});

scenario("a letter passes its method's pipes, and not the class's that caused it", async (t) => {
  const letters: DeadLetter[] = [];
  @UsePipes(ParseIntPipe)
  class Billing {
    @StreamHandler(t.stream, OPTIONS)
    charge() {}

    @DeadLetterHandler(t.stream, OPTIONS)
    @pipe((payload) => payload.toUpperCase())
    refund(letter: DeadLetter) {
      letters.push(letter);
    }
  }
  const app = await t.boot([Billing]);
  await app.streams.add(t.stream, 'ten');
  await until(() => letters.length > 0);
  expect(letters).toMatchObject([{ reason: 'invalid', payload: 'TEN' }]);
});

scenario('a broadcast handler has enhancers and request scope', async (t) => {
  const heard: unknown[] = [];
  @Injectable()
  class Feed {
    constructor(@Inject(REQUEST) private readonly ctx) {}
    @Broadcast(t.channel)
    @guard((call) => call.switchToRpc().getData() !== '13')
    @UsePipes(ParseIntPipe)
    hear(count: number) {
      heard.push([this.ctx.channel, count]);
    }
  }
  const app = await t.boot([Feed]);
  for (const text of ['13', 'ten', '7']) await app.pubsub.publish(t.channel, text);
  await until(() => heard.length > 0);
  expect(heard).toEqual([[t.channel, 7]]);
});
