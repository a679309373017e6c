import { describe, expect, it } from '@jest/globals';
import fc from 'fast-check';
import { UnrecoverableError } from '../errors.js';
import { readFailure } from './dead-letter.js';
import { describeFailure } from './failure.js';
import { redact } from './redact.js';

const SECRET = 'hunter2';
const error = (message, members = {}) => Object.assign(new Error(message), members);
const request = {
  url: `https://ann:${SECRET}@pay.test`,
  headers: { authorization: SECRET },
  data: `{"card":"${SECRET}"}`,
};

describe('describeFailure', () => {
  it.each([
    [new Error('plain'), undefined],
    [new UnrecoverableError('no address'), undefined],
    [error('connect ECONNREFUSED', { code: 'ECONNREFUSED' }), undefined],
    [error('duplicate', { code: '23505', constraint: 'pk' }), 'code 23505, constraint pk'],
    [error('declined', { cause: 'no\nfunds' }), 'no funds'],
    [
      error('fetch failed', { cause: error('expired', { code: 'CERT', cause: error('clock') }) }),
      'Error: expired (code CERT); Error: clock',
    ],
    [
      new AggregateError(['a', 'b', 'c', 'd', 'e', 'f', 'g'].map((text) => error(text))),
      'Error: a; Error: b; Error: c; Error: d; Error: e; and 2 more',
    ],
    [
      error('refused', { cause: new Response(SECRET, { status: 503 }) }),
      'status 503, type default',
    ],
    [
      error('Request failed', {
        config: request,
        request,
        response: {
          status: 402,
          config: request,
          headers: request.headers,
          data: { token: SECRET, error: { message: 'No funds', code: 'card_declined' } },
        },
      }),
      'status 402; No funds (code card_declined)',
    ],
    [
      error('Bad Request', { response: { message: ['id is empty', 'no sum'] } }),
      'id is empty, no sum',
    ],
    [error('Bad Request', { response: { message: { field: 'email' } } }), "{ field: 'email' }"],
  ])('keeps what an error says about why (%#)', (thrown, cause) => {
    expect(describeFailure(thrown).cause).toBe(cause);
  });

  it.each([
    [{ message: { field: 'email' } }, "{ message: { field: 'email' } }"],
    [error('', { message: { field: 'email' } }), "{ field: 'email' }"],
    [[{ path: ['to', 0] }, {}], "[ { path: [ 'to', 0 ] }, {} ]"],
    [
      { status: 422, errors: [{ 'e-mail': 'taken' }], sent: { card: 4242 } },
      '{ status: 422, errors: [Array], sent: [Object] }',
    ],
    [undefined, 'undefined'],
  ])('shows the fields of a message that is not text (%#)', (thrown, message) => {
    expect(describeFailure(thrown).message).toBe(message);
  });

  it('bounds a message that is wide, deep or circular', () => {
    const wide = Array.from({ length: 100 }).reduce((inner) => Array(1000).fill(inner), 1);
    const cycle = { message: {} };
    cycle.message.again = cycle;
    const long = Array(100).fill('x'.repeat(100_000));

    for (const thrown of [{ message: wide }, cycle, { message: long }])
      expect(describeFailure(thrown).message).toMatch(/^\{ message: [[{] .{10,3987}$/);
  });

  it.each([
    { message: { request } },
    { message: [{ path: 'pin', value: SECRET }] },
    { message: [{ field: 'pin', rejectedValue: SECRET }] },
    { error: { message: 'declined', source: { number: SECRET } } },
    { message: { [request.url]: 'refused' } },
    {
      message: {
        client: new (class Client {
          pin = SECRET;
        })(),
      },
    },
    { url: `redis://:${SECRET.repeat(1500)}@host` },
    error('Bad Request', { response: { message: request } }),
    error(`No answer from ${request.url}`),
    error('failed', { cause: error(`GET https://pay.test/v1?id=1&api_key=${SECRET}`) }),
    error('failed', { cause: request }),
    error('failed', { response: { status: 500, body: SECRET } }),
    error(`${'x'.repeat(3980)} redis://:${SECRET}${SECRET}@host`),
    error(`redis://:${SECRET.repeat(5000)}@host`),
    { status: 500, config: request, sent: { request }, password: SECRET, url: request.url },
    `redis://:a/b@${SECRET}@host:6379`,
    new URL(request.url),
  ])('holds no password (%#)', (thrown) => {
    expect(JSON.stringify(describeFailure(thrown))).not.toContain(SECRET);
  });

  it('ends on a cycle, an endless chain and a getter that throws', () => {
    const cycle = error('again');
    cycle.cause = cycle;
    const endless = (n) =>
      Object.defineProperty(error(`${n}`.repeat(999)), 'cause', { get: () => endless(n + 1) });
    const guarded = Object.defineProperty(error('guarded', { status: 500 }), 'code', {
      get: () => JSON.parse(''),
    });

    expect(describeFailure(cycle).cause).toBeUndefined();
    expect(describeFailure(endless(1)).cause).toHaveLength(2000);
    expect(describeFailure(guarded)).toMatchObject({ message: 'guarded', cause: 'status 500' });
  });

  it('reads back as it was stored', () => {
    fc.assert(
      fc.property(fc.string(), fc.anything(), fc.anything(), (message, code, cause) => {
        const failure = describeFailure(error(message, { code, cause }));
        expect(readFailure(JSON.stringify(failure))).toEqual(failure);
      }),
      { seed: 11, numRuns: 300 },
    );
  });
});

it.each([
  'at run (file:///app/node_modules/@nestjs/core/index.js:1:2)',
  'at run (file:///C:/app/node_modules/@nestjs/core/index.js:1:2)',
  'https://shop.test:8443/users/ann@shop.test?page=2',
])('redact leaves %s alone', (text) => expect(redact(text)).toBe(text));
