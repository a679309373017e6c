import { get, type IncomingMessage, type RequestOptions } from 'node:http';

/** Not `fetch`'s pooled connections, which would outlive the test. */
export async function ask(url: string, options: RequestOptions = {}) {
  const response = await open(url, options);
  const text = Buffer.concat(await response.toArray()).toString();
  return { status: response.statusCode, headers: response.headers, text };
}

export function open(url: string, options: RequestOptions = {}): Promise<IncomingMessage> {
  return new Promise((resolve, reject) =>
    get(url, { agent: false, ...options }, resolve).on('error', reject),
  );
}
