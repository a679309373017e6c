import type { ExecFileOptions } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { run } from './run.js';

/** `--save-exact` keeps a later install from moving these to newer versions. */
export async function install(specs: readonly string[], cwd: string): Promise<void> {
  const flags = ['--include=dev', '--save-exact', '--no-audit', '--no-fund'];
  await run('npm', ['install', ...flags, ...specs], { cwd });
}

export function assertAbsent(name: string, cwd: string): void {
  if (existsSync(join(cwd, 'node_modules', name))) throw new Error(`${name} got installed.`);
}

export async function checkProgram(
  program: string,
  options: Pick<ExecFileOptions, 'cwd' | 'env'>,
  nodeFlags: readonly string[] = [],
): Promise<void> {
  // Node also exits with 0 when a promise is left waiting and nothing keeps the process up.
  const output = await run('node', [...nodeFlags, program], options);
  if (!output.includes('Every check passed.'))
    throw new Error(`${program} ended early:\n${output}`);
}
