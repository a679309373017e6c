// `npm run check:package`: installs the package outside the checkout, and uses it as an app would.
// `-- --tarball-only` leaves out the slower installs from a git URL, and so the tutorial.
import { mkdtemp, rm } from 'node:fs/promises';
import { availableParallelism, tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { checkApp } from './check-app.js';
import { checkWithoutNest } from './check-without-nest.js';
import { FLAVOURS, lowestPeers, newestPeers } from './peers.js';
import { run } from './run.js';
import { checkContents, commitWorkTree, pack } from './sources.js';
import { sideBySide, type Step, step } from './steps.js';
import { followTutorial } from './tutorial.js';

/** A step keeps about one core busy. */
const LANES = Math.min(availableParallelism(), 2);

const { values } = parseArgs({ options: { 'tarball-only': { type: 'boolean' } } });
const work = await mkdtemp(join(tmpdir(), 'check-package-'));
try {
  const tarball = await step('npm pack', () => pack(work));
  await step('The tarball holds only the library', () => checkContents(tarball));
  const git = values['tarball-only'] ? undefined : await commitWorkTree(join(work, 'repository'));
  await sideBySide(LANES, stepsFor(tarball, git));
} catch (error) {
  console.error(`\n${(error as Error).message}`);
  process.exitCode = 1;
} finally {
  await rm(work, { recursive: true, force: true });
}

/** Each has its own folder and servers. The slowest come first, so that the lanes end together. */
function stepsFor(tarball: string, git: string | undefined): Step[] {
  const tutorial: Step[] = git
    ? [['The tutorial, with Nest 12 and from git', () => followTutorial(git, work)]]
    : [];
  return [
    ...tutorial,
    [
      `nest-11 with its lowest peers, installed from ${git ? 'git' : 'the tarball'}`,
      () => checkApp('nest-11', lowestPeers('nest-11'), git ?? tarball, join(work, 'lowest-11')),
    ],
    ...FLAVOURS.map((flavour): Step => [
      `${flavour} with its newest peers, installed from the tarball`,
      () => checkApp(flavour, newestPeers(flavour), tarball, join(work, flavour)),
    ]),
    [
      'nest-12 with its lowest peers, installed from the tarball',
      () => checkApp('nest-12', lowestPeers('nest-12'), tarball, join(work, 'lowest-12')),
    ],
    ['attw', () => run('npx', ['--no', '--', 'attw', tarball])],
    ['The client, with no Nest installed', () => checkWithoutNest(tarball, join(work, 'no-nest'))],
    ['publint', () => run('npx', ['--no', '--', 'publint', 'run', tarball, '--strict'])],
  ];
}
