import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from '@jest/globals';
import { blocksOf, commandsOf, linksOf, pages, proseOf, read, recipes } from './pages.js';

const anchorsOf = (page) =>
  [...proseOf(page).matchAll(/^#+ (.*)$/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

test.each([...pages, ...recipes])('the relative links of %s lead somewhere', (page) => {
  const broken = linksOf(page).filter(({ target }) => {
    if (/^https?:/.test(target)) return false;
    const [path, anchor] = target.split('#');
    const file = path ? join(dirname(page), path) : page;
    return !existsSync(file) || (anchor !== undefined && !anchorsOf(file).includes(anchor));
  });
  expect(broken).toEqual([]);
});

test('the README links to every page', () => {
  const targets = linksOf('README.md').map(({ target }) => target);
  expect([...pages, ...recipes].filter((page) => !targets.includes(page))).toEqual(['README.md']);
});

test('every code block is TypeScript, a command or a diagram', () => {
  const languages = pages.flatMap(blocksOf).map(({ language }) => language);
  expect(new Set(languages)).toEqual(new Set(['ts', 'sh', 'mermaid']));
});

test('every npm command names a script', () => {
  const named = pages
    .flatMap((page) => commandsOf(page, 'npm'))
    .map(([command, script]) => (command === 'run' ? script : command));
  expect(named).toContain('start');
  expect(Object.keys(JSON.parse(read('package.json')).scripts)).toEqual(
    expect.arrayContaining(named),
  );
});

test('every guarantee names tests, and they exist', () => {
  const page = 'docs/guarantees.md';
  const guarantees = [...proseOf(page).matchAll(/^### (\w+)\./gm)].map(([, id]) => id);
  const tests = linksOf(page).filter(({ target }) => target.endsWith('.spec.ts'));
  expect(guarantees).toContain('S1');
  const ids = tests.flatMap(({ text }) => /^(\w+):/.exec(text)?.[1] ?? []);
  expect([...new Set(ids)]).toEqual(guarantees);
  expect(tests.filter(({ text, target }) => !read(join('docs', target)).includes(text))).toEqual(
    [],
  );
});

test.each([
  ['error code', 'errors.ts', /\| '([A-Z_]+)'/g],
  ['event', 'events.ts', /type: ('[a-z-]+')/g],
])('the admin page lists every %s', (_kind, file, form) => {
  const names = [...read(`libs/redis-messaging/src/${file}`).matchAll(form)].map(
    ([, name]) => name,
  );
  expect(names).not.toEqual([]);
  expect(names.filter((name) => !read('docs/admin.md').includes(`\`${name}\``))).toEqual([]);
});
