import { findServer, locate } from '../../libs/redis-messaging/src/testing/find-server.js';
import { unpackDebianBuild } from './debian-build.js';
import type { ServerBinary } from '../../libs/redis-messaging/src/testing/spawn-server.js';

const INSTALL_COMMANDS: Record<string, string> = {
  'apt-get': 'sudo apt-get install redis-server',
  dnf: 'sudo dnf install valkey',
  pacman: 'sudo pacman -S valkey',
  apk: 'sudo apk add redis',
  zypper: 'sudo zypper install redis',
  pkg: 'sudo pkg install redis',
};

/**
 * The server that `REDIS_SERVER_BIN` names, or the one on `PATH`, or else Debian's build,
 * unpacked under `cacheDir`.
 */
export async function findBinary(
  cacheDir: string,
  env: NodeJS.ProcessEnv = process.env,
): Promise<ServerBinary> {
  const path = findServer(env);
  if (path) return { path };

  const advice = `Found no redis-server or valkey-server on PATH. Install one with:\n\n  ${installCommand(env)}\n`;
  if (!locate('apt-get', env)) throw new Error(advice);
  try {
    return await unpackDebianBuild(cacheDir, env);
  } catch (cause) {
    throw new Error(`${advice}\nDebian's build could not be unpacked: ${String(cause)}`, { cause });
  }
}

function installCommand(env: NodeJS.ProcessEnv): string {
  if (process.platform === 'win32') return 'wsl --install   (then run this project inside WSL)';
  const known = Object.entries(INSTALL_COMMANDS).find(([program]) => locate(program, env));
  return known && process.platform !== 'darwin' ? known[1] : 'brew install redis';
}
