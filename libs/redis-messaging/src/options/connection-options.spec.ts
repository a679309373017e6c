import { describe, expect, it } from '@jest/globals';
import fc from 'fast-check';
import { Cluster, Redis } from 'ioredis';
import { connection } from './connection-options.js';

describe('connection', () => {
  it('reads every part of a URL', () => {
    expect(connection(' REDISS://app:p%40ss@[::1]:7000/2?family=6 ', 'c').options).toEqual({
      host: '::1',
      port: 7000,
      username: 'app',
      password: 'p@ss',
      db: 2,
      family: 6,
      tls: {},
    });
  });

  it('never reads a password as a host, and never repeats it', () => {
    fc.assert(
      fc.property(
        fc.string({ unit: fc.constantFrom(...'/?#@:%[ 1a'.split('')), maxLength: 5 }),
        (middle) => {
          let host;
          try {
            host = connection(`redis://app:${middle}hunter2@127.0.0.1`, 'c').options.host;
          } catch (error) {
            expect((error as Error).stack).not.toContain('hunter2');
            return;
          }
          expect(host).toBe('127.0.0.1');
        },
      ),
      { seed: 10, numRuns: 500 },
    );
  });

  it.each(['', 'redis://', {}, { host: undefined, port: 6379 }])(
    'refuses %p, which names no server',
    (value) => {
      expect(() => connection(value, 'c')).toThrow('names no server');
    },
  );

  const url = 'redis://:hunter2@127.0.0.1';
  const sentinel = { sentinels: [{ host: '127.0.0.1', port: 1 }], name: 'primary' };

  it.each<[unknown, object]>([
    [`${url}?ssl=true`, { tls: {} }],
    ['redis://a+b:c+d@127.0.0.1', { username: 'a+b', password: 'c+d' }],
    ['redis://127.0.0.1?username=a+b&password=c+d/e==', { username: 'a+b', password: 'c+d/e==' }],
    ['redis://127.0.0.1?password=a%2Bb%20c', { password: 'a+b c' }],
    [`${url}?tls=false`, { tls: false }],
    [`${url}?noDelay=false&connect_timeout=50`, { noDelay: false, connectTimeout: 50 }],
    [`${url}?protocol=2&db=3&family=IPv6`, { protocol: 2, db: 3, family: 6 }],
    [
      { url, port: '7000', password: undefined },
      { port: 7000, password: 'hunter2' },
    ],
    [
      { url: undefined, host: ' 127.0.0.1 ' },
      { host: '127.0.0.1', port: 6379 },
    ],
    [{ url: 'rediss://127.0.0.1', tls: undefined }, { tls: {} }],
    [{ cluster: ['127.0.0.1', 'rediss://:pw@127.0.0.1:2'] }, { tls: {}, password: 'pw' }],
    [
      { cluster: ['rediss://127.0.0.1'], options: { redisOptions: { tls: undefined } } },
      { tls: {} },
    ],
    [
      { ...sentinel, tls: {} },
      { enableTLSForSentinelMode: true, sentinelTLS: {} },
    ],
    [{ ...sentinel, enableTLSForSentinelMode: true }, { tls: {} }],
  ])('honours %j', (value, options) => {
    expect(connection(value, 'c').options).toMatchObject(options);
  });

  it('reads every default of an ioredis client', () => {
    const options = { lazyConnect: true };
    for (const client of [
      new Redis('rediss://127.0.0.1:1', options),
      new Cluster(['rediss://127.0.0.1:1'], options),
    ]) {
      expect(connection(client, 'c').options).toMatchObject({ port: 1, tls: {} });
    }
    expect(() => connection({ ...Redis.defaultOptions, host: '127.0.0.1' }, 'c')).not.toThrow();
  });

  it.each<[unknown, string]>([
    [`${url}?ssl_cert_reqs=none`, '"ssl_cert_reqs"'],
    [`${url}?ssl=maybe`, '"ssl"'],
    [`${url}/1?db=2`, '"db"'],
    [`${url}#insecure`, 'not a valid URL'],
    ['rediss://127.0.0.1?ssl=false', '"tls"'],
    ['redis://127.0.0.1?password=a&hunter2', 'percent-encode'],
    [{ url, host: 'localhost' }, '"host"'],
    [{ url, password: 'other' }, '"password"'],
    [{ url, ...sentinel }, '"sentinels"'],
    [{ url, socket: { tls: true } }, '"socket"'],
    [{ url, tls: { ca: 'ca.pem' } }, 'not its path'],
    [{ url, credentials: { password: 'hunter2' } }, '"credentials" must be a function'],
    [{ host: url }, '"url"'],
    [{ host: '127.0.0.1:6379' }, '"port"'],
    [{ host: '127.0.0.1', password: () => 'hunter2' }, '"credentials"'],
    [{ ...sentinel, sentinels: [{ host: undefined, port: 1 }] }, 'has no "host"'],
    [{ ...sentinel, role: 'slave-master' }, '"role"'],
    [{ ...sentinel, tls: {}, enableTLSForSentinelMode: false }, 'disagree'],
    [{ cluster: [url], options: { tls: {} } }, '"tls"'],
    [{ cluster: [url], options: { useSRVRecords: true } }, '"useSRVRecords"'],
    [{ cluster: [url], options: { keyPrefix: 'a:' } }, '"prefix"'],
    [{ cluster: [url, 'redis://:other@127.0.0.1:2'] }, '"password"'],
  ])('refuses %j, and says %s', (value, words) => {
    expect(() => connection(value, 'c')).toThrow(words);
    expect(() => connection(value, 'c')).not.toThrow('hunter2');
  });

  it('uses TLS wherever a URL asks for it, or refuses the URL', () => {
    const parameter = fc.tuple(
      fc.mixedCase(fc.constantFrom('ssl', 'tls', 'db', 'family', 'lazyConnect', 'secure')),
      fc.mixedCase(fc.constantFrom('true', 'false', ' true', '1', '4', 'yes', '')),
    );
    fc.assert(
      fc.property(fc.boolean(), fc.array(parameter, { maxLength: 3 }), (isSecure, query) => {
        const text = `redis${isSecure ? 's' : ''}://:hunter2@127.0.0.1?${String(new URLSearchParams(query))}`;
        let options;
        try {
          ({ options } = connection(text, 'c'));
        } catch (error) {
          expect(error).toMatchObject({ code: 'INVALID_OPTION' });
          expect((error as Error).stack).not.toContain('hunter2');
          return;
        }
        const isAsked = query.some((pair) => /^(ssl|tls|secure),(?!false)/i.test(String(pair)));
        expect(Boolean(options.tls)).toBe(isSecure || isAsked);
      }),
      { seed: 10, numRuns: 1000 },
    );
  });
});
