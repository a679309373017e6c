import { execFile, type ExecFileOptions } from 'node:child_process';

const TIMEOUT_MS = 300_000;

/** Resolves to a program's output. One that fails, or never exits, rejects with all that it printed. */
export function run(
  program: string,
  args: readonly string[],
  options: Pick<ExecFileOptions, 'cwd' | 'env'> = {},
): Promise<string> {
  return new Promise((resolve, reject) => {
    execFile(program, args, { ...options, timeout: TIMEOUT_MS }, (error, stdout, stderr) => {
      if (!error) return resolve(stdout);
      const how = error.killed ? 'did not exit in time' : `failed (${error.code ?? error.signal})`;
      reject(new Error(`${[program, ...args].join(' ')} ${how}:\n${stdout}${stderr}`));
    });
  });
}
