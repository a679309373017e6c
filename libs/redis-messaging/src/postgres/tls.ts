import pg from 'pg';
import { invalidOption, isObject } from '../options/checks.js';

type Options = Record<string, unknown>;

/** The parameters of a URL that make pg replace the `ssl` option whole. */
const TLS_PARAMETER = /^ssl(mode|rootcert|cert|key|negotiation)?=/;
/** One of these that is empty, as from an unset variable, must not turn off the TLS that `ssl` asks for. */
const TLS_SETTINGS = ['ssl', 'sslmode', 'sslrootcert', 'sslcert', 'sslkey'];

/** What other clients take for `ssl`. pg throws on such text inside a socket's callback, which ends the process. */
const SSL_WORDS: readonly (readonly [RegExp, unknown])[] = [
  [/^(true|1|on|require|prefer|allow|verify-ca|verify-full)$/i, true],
  [/^(false|0|off|disable|)$/i, false],
  [/^no-verify$/i, { rejectUnauthorized: false }],
];

/** pg's options, with what the URL says about TLS merged into `ssl`. No error repeats the URL. */
export function withTls(options: Options, where: string): Options {
  if ('sslmode' in options) {
    throw invalidOption(`${where}: pg reads "sslmode" only in a URL. Give "ssl" instead.`);
  }
  const own = sslOf(options.ssl, `${where}: "ssl"`);
  const url = typeof options.connectionString === 'string' ? options.connectionString : '';
  const [, base, query = ''] = /^([^?]*)\??([^#]*)/.exec(url)!;
  const parameters = query.split('&');
  const rest = parameters.filter((each) => !TLS_PARAMETER.test(each));
  if (rest.length === parameters.length) return { ...options, ssl: own };

  const given = new URLSearchParams(query);
  const setsTls =
    TLS_SETTINGS.some((name) => given.get(name)) || given.get('sslnegotiation') === 'direct';
  const fromUrl = sslInUrl(given, isObject(own) && own.ca !== undefined, where);
  // A pool hides the key of the `ssl` that it was given from a spread.
  const merged =
    fromUrl && isObject(own) ? { ...fromUrl, ...own, key: own.key ?? fromUrl.key } : fromUrl;
  if (merged && given.get('sslmode')?.startsWith('verify-')) merged.rejectUnauthorized = true;
  return {
    ...options,
    connectionString: `${base}?${rest.join('&')}`,
    sslnegotiation: given.get('sslnegotiation') ?? options.sslnegotiation,
    ssl: setsTls ? merged : own,
  };
}

function sslOf(value: unknown, where: string): unknown {
  if (typeof value !== 'string') return value;
  const word = SSL_WORDS.find(([form]) => form.test(value.trim()));
  if (word) return word[1];
  throw invalidOption(`${where} must be true, false or Node's TLS options, such as { ca }.`);
}

/** Has pg read the parameters, so that they mean here what they mean to the app's own client. */
function sslInUrl(given: URLSearchParams, hasAuthority: boolean, where: string): Options | false {
  const parameters = new URLSearchParams(given);
  if (parameters.get('sslrootcert') === 'system') {
    // libpq's name for the system's authorities, which pg takes for a file.
    parameters.delete('sslrootcert');
    parameters.set('sslmode', 'verify-full');
  }
  const mode = parameters.get('sslmode') ?? '';
  // To libpq, an authority makes these modes check the certificate, but not its host name.
  const skipsName =
    hasAuthority &&
    parameters.get('uselibpqcompat') === 'true' &&
    /^(require|verify-ca)$/.test(mode);
  if (skipsName) parameters.set('sslmode', 'verify-full');
  const ssl = sslOf(readByPg(parameters, where), `${where}: the URL's "ssl"`);
  if (!ssl) return false;
  const { key } = Object(ssl) as Options;
  return { ...Object(ssl), key, ...(skipsName && { checkServerIdentity: () => undefined }) };
}

function readByPg(parameters: URLSearchParams, where: string): unknown {
  try {
    // It opens no connection.
    return new pg.Client({ connectionString: `postgres://host/?${parameters.toString()}` }).ssl;
  } catch (error) {
    throw invalidOption(
      `${where}: the URL's TLS parameters can't be used (${(error as Error).message}). Check "sslmode", and the files that it names.`,
    );
  }
}
