// `npm run check:package`: installs the package outside the checkout, and uses it as an app would.
// `-- --tarball-only` leaves out the slower installs from a git URL, and so the tutorial.
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { checkApp } from './check-app.js';
import { FLAVOURS, lowestPeers, newestPeers } from './peers.js';
import { run } from './run.js';
import { checkContents, commitWorkTree, pack } from './sources.js';
import { followTutorial } from './tutorial.js';

const { values } = parseArgs({ options: { 'tarball-only': { type: 'boolean' } } });
const work = await mkdtemp(join(tmpdir(), 'check-package-'));
try {
  const tarball = await step('npm pack', () => pack(work));
  await step('The tarball holds only the library', () => checkContents(tarball));
  await step('publint', () => run('npx', ['--no', '--', 'publint', 'run', tarball, '--strict']));
  await step('attw', () => run('npx', ['--no', '--', 'attw', tarball]));

  for (const flavour of FLAVOURS) {
    await step(`${flavour} with its newest peers, installed from the tarball`, () =>
      checkApp(flavour, newestPeers(flavour), tarball, join(work, flavour)),
    );
  }
  await step('nest-12 with its lowest peers, installed from the tarball', () =>
    checkApp('nest-12', lowestPeers('nest-12'), tarball, join(work, 'lowest-12')),
  );
  const git = values['tarball-only'] ? undefined : await commitWorkTree(join(work, 'repository'));
  await step(`nest-11 with its lowest peers, installed from ${git ? 'git' : 'the tarball'}`, () =>
    checkApp('nest-11', lowestPeers('nest-11'), git ?? tarball, join(work, 'lowest-11')),
  );
  if (git) await step('The tutorial, with Nest 12 and from git', () => followTutorial(git, work));
} catch (error) {
  console.error(`\n${(error as Error).message}`);
  process.exitCode = 1;
} finally {
  await rm(work, { recursive: true, force: true });
}

async function step<T>(name: string, action: () => Promise<T>): Promise<T> {
  process.stdout.write(`${name} ... `);
  const startedAt = performance.now();
  const result = await action();
  console.log(`ok (${Math.round((performance.now() - startedAt) / 1000)} s)`);
  return result;
}
