import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const ROOT = fileURLToPath(new URL('../../..', import.meta.url));
const NAMED_BLOCK = /^```ts\n(\/\/ ([\w.-]+\.ts)\n[^]*?)^```$/gm;
const PACKAGE = /'nestjs-redis-messaging(\/\w+)?'/g;

/**
 * Compiles the TypeScript blocks of `docs/recipes/<page>.md`, each of which opens with its file's
 * name, for the server at `redisUrl`. Returns a function that imports one, as in `load('feed')`.
 */
export function compileRecipe(page, redisUrl) {
  const folder = join(ROOT, 'tools/check-orms/.cache', page);
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder, { recursive: true });
  const text = readFileSync(join(ROOT, 'docs/recipes', `${page}.md`), 'utf8');
  const blocks = [...text.matchAll(NAMED_BLOCK)];
  assert.equal(blocks.length, text.match(/^```ts$/gm).length, 'A block has no file name.');
  for (const [, code, name] of blocks) {
    const local = code
      .replace(PACKAGE, "'../../../../dist/esm$1/index.js'")
      .replace(/redis:\/\/[^'"`]+/g, redisUrl);
    writeFileSync(join(folder, name), local);
  }
  const config = {
    extends: '../../../../tsconfig.json',
    compilerOptions: { noEmit: false, rootDir: '.', outDir: '.', paths: {} },
    include: ['*.ts'],
    exclude: [],
  };
  writeFileSync(join(folder, 'tsconfig.json'), JSON.stringify(config));
  const tsc = join(ROOT, 'node_modules/typescript/bin/tsc');
  const { status, stdout } = spawnSync(process.execPath, [tsc, '-p', folder], { encoding: 'utf8' });
  assert.equal(status, 0, stdout);
  return (name) => import(join(folder, `${name}.js`));
}
