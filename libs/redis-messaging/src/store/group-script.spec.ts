import { readdirSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { StreamKeys } from '../wire/keys.js';
import { GroupScript } from './group-script.js';

const BUILT_IN =
  'and or not in return function error ipairs pairs next select setmetatable tonumber tostring type unpack'.split(
    ' ',
  );

const scripts = [];
for (const folder of ['./scripts/', '../admin/scripts/', '../jobs/scripts/']) {
  for (const file of readdirSync(new URL(folder, import.meta.url))) {
    const exported = Object.entries(await import(`${folder}${file.replace(/\.ts$/, '.js')}`));
    const all = exported.flatMap(([name, value]) =>
      value.direct ? Object.values(value).map((each) => [name, each]) : [[name, value]],
    );
    scripts.push(...all.filter(([, value]) => value instanceof GroupScript));
  }
}

// Lua finds a missing function only on the path that calls it, which may be a rare one.
test.each(scripts)('%s lists every fragment whose functions it calls', (_, { script }) => {
  const code = script.source.replace(/\[\[.*?\]\]|'[^'\n]*'/g, "''");
  const undefinedCalls = [...code.matchAll(/(?<![.\w:])([a-z_]+)\(/g)]
    .filter(({ 1: name, index }) => {
      const definition = new RegExp(
        `local (function )?${name}\\b|function \\w*\\([^)]*\\b${name}\\b`,
      ).exec(code);
      return !BUILT_IN.includes(name) && !(definition && definition.index < index);
    })
    .map(([, name]) => name);
  expect(undefinedCalls).toEqual([]);
});

test('a script gets the keys that it names, and a stream has no list', () => {
  const script = new GroupScript(
    [],
    "\n-- not the history\nreturn redis.call('EXISTS', paused, list)\n",
  );
  expect(script.keysFor(new StreamKeys('orders', 'shop:'), 'billing')).toEqual([
    'shop:orders',
    '{shop:orders}:paused:billing',
  ]);
  expect(script.keysFor(new StreamKeys('mail', '', true), 'mail')).toEqual([
    '{mail}:jobs',
    '{mail}:paused:mail',
    'mail',
  ]);
});
