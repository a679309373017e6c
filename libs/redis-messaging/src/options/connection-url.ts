import { invalidOption } from './checks.js';
import { optionNamed, type ServerOptions, serverOptions } from './server-options.js';

type Entry = readonly [name: string, value: unknown];

/** The options that a URL gives, those of its query too. No error repeats the URL. */
export function optionsOfUrl(value: unknown, where: string): ServerOptions {
  const text = typeof value === 'string' ? value.trim() : value instanceof URL && value.href;
  if (text === '') return {};
  const entries = text && entriesOf(text);
  if (!entries) {
    throw invalidOption(
      `${where} is not a valid URL. Write redis://[user:password@]host[:port][/db], or rediss:// for TLS, and percent-encode special characters in the password.`,
    );
  }
  return serverOptions(entries, where);
}

function entriesOf(text: string): Entry[] | undefined {
  try {
    const url = new URL(text);
    const [, secure] = /^(?:redis|valkey)(s?):$/.exec(url.protocol) ?? [];
    // An unescaped '/', '?' or '#' in a password would move part of it into the host.
    const isWhole = /^\/?\d*$/.test(url.pathname) && !url.search.includes('@') && !url.hash;
    // Only a form writes a space as '+'. Here it is itself, as in a base64 password.
    const query = [...new URLSearchParams(url.search.replaceAll('+', '%2B'))];
    if (secure === undefined || !isWhole || splitsPassword(query)) return undefined;
    return [
      ['host', url.hostname],
      ['port', url.port || undefined],
      ['username', decodeURIComponent(url.username)],
      ['password', decodeURIComponent(url.password)],
      ['db', url.pathname.slice(1) || undefined],
      ['tls', secure ? true : undefined],
      ...query,
    ];
  } catch {
    // Node's error holds the whole URL.
    return undefined;
  }
}

/** After an unescaped '&', the rest of a password looks like a name, which an error would show. */
function splitsPassword(query: readonly Entry[]): boolean {
  const names = query.map(([name]) => optionNamed(name));
  const start = names.findIndex((name) => name === 'password' || name === 'sentinelPassword');
  return start >= 0 && names.includes(undefined, start);
}
