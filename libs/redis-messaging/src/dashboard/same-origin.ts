import type { IncomingMessage } from 'node:http';

const OTHER_SITE = 'Another site may not call this.';

/**
 * Why a request is refused, if a browser made it for another origin's page. No script can forge
 * these headers, so it holds where the app enables CORS. A script could forge `X-Forwarded-Host`.
 */
export function crossOriginRefusal({ headers }: IncomingMessage): string | undefined {
  const { 'sec-fetch-site': site, origin, host } = headers;
  if (site) return site === 'same-origin' || site === 'none' ? undefined : OTHER_SITE;
  // Plain HTTP, off localhost, carries only `Origin`.
  if (origin === undefined || origin.replace(/^https?:\/\//, '') === host) return undefined;
  return `${OTHER_SITE} The page is at ${origin}, but the app was asked for the host ${host}. If a proxy is between them, have it pass on the Host header with its port. In nginx, that is "proxy_set_header Host $http_host;".`;
}
