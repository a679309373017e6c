import { type IncomingMessage, request, type RequestOptions } from 'node:http';

type Options = RequestOptions & { body?: string };

/** Not `fetch`'s pooled connections, which would outlive the test. */
export async function ask(url: string, options: Options = {}) {
  const response = await open(url, options);
  const text = Buffer.concat(await response.toArray()).toString();
  return { status: response.statusCode, headers: response.headers, text };
}

export function open(url: string, { body, ...options }: Options = {}): Promise<IncomingMessage> {
  return new Promise((resolve, reject) =>
    request(url, { agent: false, ...options }, resolve)
      .on('error', reject)
      .end(body),
  );
}

/** Makes a call such as `letters?stream=orders` of the dashboard at `url`. A search is posted. */
export function askFor(url: string, call: string, options: Options = {}) {
  const method = call.startsWith('find') ? 'POST' : 'GET';
  return ask(`${url}?call=${call.replace('?', '&')}`, { method, ...options });
}

/** Every match of a search. One call searches for a limited time, so a busy machine may need several. */
export async function findAll(url: string, stream: string, term: string, headers = {}) {
  const items = [];
  let after;
  do {
    const { text } = await askFor(url, `find?stream=${stream}`, {
      headers: { 'content-type': 'text/plain', ...headers },
      body: JSON.stringify({ term, after }),
    });
    const page = JSON.parse(text);
    if (!page.items) throw new Error(text);
    items.push(...page.items);
    after = page.next;
  } while (after);
  return items;
}
