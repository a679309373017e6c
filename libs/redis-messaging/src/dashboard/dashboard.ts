import type { IncomingMessage, ServerResponse } from 'node:http';
import type { RedisMessagingAdmin } from '../admin/redis-messaging-admin.js';
import type { OutboxAdmin } from '../outbox-hooks.js';
import type { RedisPubSub } from '../pubsub/redis-pubsub.js';
import { ACTIONS } from './actions.js';
import { ASSETS } from './assets.generated.js';
import type { Call } from './call.js';
import { tail } from './live-tail.js';
import { page } from './page.js';
import { Presenter } from './presenter.js';
import { READS } from './reads.js';
import { hideStored, type Redact, safely, showAll } from './redaction.js';
import { bodyOf, queryOf } from './request.js';
import { begin, refuse, sendError, sendJson } from './responses.js';
import { crossOriginRefusal } from './same-origin.js';

export interface DashboardParts {
  readonly admin: RedisMessagingAdmin;
  readonly pubsub: RedisPubSub;
  /** Default: the app's own. */
  readonly outbox?: OutboxAdmin | undefined;
  readonly readOnly?: boolean | undefined;
  readonly redact?: Redact | undefined;
}

type Answer = (call: Call) => Promise<unknown>;

/** By method and name. A search is posted, so that its terms are in the body. */
const ANSWERS: ReadonlyMap<string, Answer> = new Map<string, Answer>([
  ...Object.entries(READS).map(([name, read]): [string, Answer] => [
    `${name === 'find' ? 'POST' : 'GET'} ${name}`,
    read,
  ]),
  ...Object.entries(ACTIONS).map(([name, act]): [string, Answer] => [`POST ${name}`, act]),
]);

/** The dashboard on Node's own request and response. Whoever mounts it decides who may reach it. */
export class Dashboard {
  private readonly open = new Set<ServerResponse>();
  private readonly redact: Redact;
  private readonly searchesText: boolean;

  constructor(private readonly parts: DashboardParts) {
    const { admin, redact } = parts;
    this.redact = redact ? safely(redact) : admin.hasEncryption ? hideStored : showAll;
    this.searchesText = this.redact !== hideStored;
  }

  /**
   * The page, its assets and its calls share one path, so whatever routes one of them routes all.
   * `subPath` is what the request has below that path, and `parsedBody` its body if the app has
   * read that. It never rejects.
   */
  async handle(
    request: IncomingMessage,
    response: ServerResponse,
    subPath: string,
    parsedBody?: unknown,
  ): Promise<void> {
    // A caller who left while a guard was at work has had its only 'close' event.
    if (response.destroyed) return;
    this.open.add(response);
    response.once('close', () => void this.open.delete(response));
    try {
      if (subPath !== '' && subPath !== '/')
        refuse(response, 404, 'The dashboard has no such page.');
      else if ('call' in queryOf(request)) await this.answer(request, response, parsedBody);
      else this.serveFile(request, response);
    } catch (error) {
      sendError(response, error);
    }
  }

  /** Ends live tails, and stops bulk actions between two steps. */
  close(): void {
    for (const response of this.open) response.destroy();
  }

  private get outbox(): OutboxAdmin | undefined {
    return this.parts.outbox ?? this.parts.admin.outbox;
  }

  private serveFile(request: IncomingMessage, response: ServerResponse): void {
    const { asset: name } = queryOf(request);
    const asset = name === undefined ? undefined : ASSETS.get(name);
    if (request.method !== 'GET' && request.method !== 'HEAD') {
      refuse(response, 404, 'The dashboard has no such action.');
    } else if (asset) {
      begin(response, 200, asset.type).end(asset.text);
    } else if (name === undefined) {
      const { readOnly = false } = this.parts;
      const html = page({
        readOnly,
        hasOutbox: this.outbox !== undefined,
        searchesText: this.searchesText,
      });
      begin(response, 200, 'text/html').end(html);
    } else {
      refuse(response, 404, 'The dashboard has no such page.');
    }
  }

  private async answer(
    request: IncomingMessage,
    response: ServerResponse,
    parsedBody: unknown,
  ): Promise<void> {
    const { admin, readOnly } = this.parts;
    const { call: name = '', stream = '', ids, ...rest } = queryOf(request);
    const route = `${request.method} ${name}`;
    const refusal = crossOriginRefusal(request);
    if (refusal) return refuse(response, 403, refusal);
    if (route === 'GET tail') return tail(this.parts, this.redact, rest.pattern ?? '', response);

    const answer = ANSWERS.get(route);
    if (!answer) return refuse(response, 404, 'The dashboard has no such call.');
    if (name in ACTIONS) {
      if (readOnly) return refuse(response, 403, 'This dashboard is read-only.');
      // No form can send a header, in a browser too old to say where a request is from either.
      if (!request.headers['x-requested-with'])
        return refuse(response, 403, 'An action needs the header X-Requested-With.');
    }

    const caller = new AbortController();
    response.once('close', () => caller.abort());
    const body = request.method === 'POST' ? await bodyOf(request, parsedBody) : {};
    const options: object = { ...rest, ...(ids !== undefined && { ids: ids.split(',') }), ...body };
    const present = new Presenter(this.redact, stream);
    const { outbox, searchesText } = this;
    const call = {
      admin,
      outbox,
      present,
      searchesText,
      stream,
      options,
      signal: caller.signal,
    } as Call;
    sendJson(response, 200, await answer(call));
  }
}
