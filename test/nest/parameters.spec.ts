import { expect, test } from '@jest/globals';
import {
  createParamDecorator,
  Headers,
  Injectable,
  ParseIntPipe,
  Req,
  UsePipes,
  ValidationPipe,
} from '@nestjs/common';
import { Ctx, Payload } from '@nestjs/microservices';
import { IsInt } from 'class-validator';
import {
  Broadcast,
  DeadLetterHandler,
  StreamBatchHandler,
  StreamHandler,
} from 'nestjs-redis-messaging';
import { deliver, deliverBroadcast } from 'nestjs-redis-messaging/testing';
import { z } from 'zod';
import { compile } from '../support/app.js';
import { decline } from '../support/handlers.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();

const Header = createParamDecorator(
  async (name, call) => call.switchToRpc().getContext().headers[name],
);
const Count = createParamDecorator((_, call) => call.switchToRpc().getData().length);
const ORDER = { amount: '7' };
const CTX = expect.objectContaining({ group: GROUP });
const OnOrders = StreamHandler('orders', { group: GROUP });

/** A handler with the given decorator on each parameter, which notes its arguments. */
function handlerWith(parameters, Decorator = OnOrders) {
  @Injectable()
  class Billing {
    static calls = [];
    @Decorator
    charge(...args) {
      Billing.calls.push(args);
    }
  }
  parameters.forEach((decorate, index) => decorate?.(Billing.prototype, 'charge', index));
  return Billing;
}

const send = async (handler, payload = ORDER) =>
  deliver(await compile({ providers: [handler] }), 'orders', payload, {
    headers: { tenant: 'ada' },
  });

test.each([
  ['a custom one first', [Header('tenant')], ['ada', ORDER, CTX]],
  ['a custom one between', [undefined, Header('tenant')], [ORDER, 'ada', CTX]],
  ['a custom one last', [undefined, undefined, Header('tenant')], [ORDER, CTX, 'ada']],
  ['@Ctx() before @Payload()', [Ctx(), Payload()], [CTX, ORDER]],
  ['@Ctx() alone', [Ctx()], [CTX, ORDER]],
  ['a field of the payload', [Payload('amount')], ['7', CTX]],
  ['a field through its pipe', [Payload('amount', ParseIntPipe)], [7, CTX]],
])('parameter decorators: %s', async (_, parameters, expected) => {
  const handler = handlerWith(parameters);

  expect(await send(handler)).toMatchObject({ status: 'acknowledged' });
  expect(handler.calls).toEqual([expected]);
});

test("a parameter's pipe that refuses makes the message invalid", async () => {
  const handler = handlerWith([Header('tenant', ParseIntPipe)]);

  expect(await send(handler)).toMatchObject({ status: 'dead-letter', reason: 'invalid' });
  expect(handler.calls).toEqual([]);
});

test("the handler's pipes see the payload's class wherever the payload is", async () => {
  class OrderDto {
    @IsInt() amount: number;
  }
  class Billing {
    @OnOrders
    @UsePipes(ValidationPipe)
    charge(@Header('tenant') _tenant: string, _order: OrderDto) {}
  }

  expect(await send(Billing)).toMatchObject({ reason: 'invalid' });
  expect(await send(Billing, { amount: 7 })).toMatchObject({ status: 'acknowledged' });
});

test('a batch and a broadcast take parameter decorators', async () => {
  const batch = handlerWith([Count()], StreamBatchHandler('orders', { group: GROUP, size: 5 }));
  await send(batch);
  const listener = handlerWith([Ctx(), Payload('amount')], Broadcast('news'));
  await deliverBroadcast(await compile({ providers: [listener] }), 'news', ORDER);

  expect(batch.calls[0].slice(0, 2)).toMatchObject([1, [{ payload: ORDER }]]);
  expect(listener.calls).toMatchObject([[{ channel: 'news' }, '7']]);
});

scenario("each message and its dead letter get their own tenant's value", async (t) => {
  const letters = handlerWith([Header('tenant')], DeadLetterHandler(t.stream, { group: GROUP }));
  const app = await t.boot([t.handler({ retries: 0 }, decline), letters]);
  for (const tenant of ['ada', 'bob']) {
    await app.streams.add(t.stream, tenant, { headers: { tenant } });
  }
  await until(() => letters.calls.length === 2);

  for (const [tenant, letter] of letters.calls) expect(letter.payload).toBe(tenant);
});

const OnBatch = StreamBatchHandler('orders', { group: GROUP, size: 5 });

test.each([
  ['@Req()', [Req()], OnOrders, /parameter 1 has a decorator for another transport/],
  ['@Headers(name)', [undefined, Headers('tenant')], OnOrders, /parameter 2 .* another transport/],
  ['@Ctx() in a batch', [undefined, Ctx()], OnBatch, /a batch has no context/],
  ['a pipe on a whole batch', [Payload(ValidationPipe)], OnBatch, /@UsePipes/],
  ['a schema with no pipe', [Payload({ schema: z.string() })], OnOrders, /no pipe checks it/],
])('%s is refused', async (_, parameters, Decorator, message) => {
  await expect(send(handlerWith(parameters, Decorator))).rejects.toThrow(message);
});
