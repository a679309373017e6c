import { performance } from 'node:perf_hooks';
import type { MessagingEvent } from './events.js';
import { describeFailure, explain, isPostponement } from './wire/failure.js';
import { printable } from './wire/printable.js';
import { excerpt } from './wire/redact.js';

/** Where the lines go. Nest's logger is one. */
export interface LineWriter {
  log(text: string): void;
  warn(text: string): void;
  error(text: string, stack?: string): void;
}

interface Line {
  readonly level: 'log' | 'warn' | 'error';
  readonly text: string;
  readonly stack?: string | undefined;
}

const WINDOW = 60_000;
const LINES_PER_WINDOW = 50;

/** Writes events to a logger, and keeps a storm of them from flooding it. */
export class EventLog {
  private windowEndsAt = 0;
  private readonly counts = new Map<string, number>();
  private readonly errorsSeen = new Set<string>();

  constructor(private readonly logger: LineWriter) {}

  write(event: MessagingEvent): void {
    if (event.type === 'retry' && isPostponement(event.error)) return;
    if (performance.now() >= this.windowEndsAt) {
      this.windowEndsAt = performance.now() + WINDOW;
      this.counts.clear();
      this.errorsSeen.clear();
    }
    const count = (this.counts.get(event.type) ?? 0) + 1;
    if (count > LINES_PER_WINDOW) return;

    const { level, text, stack } = lineOf(event);
    // Background work tries again and again, and would repeat its error each time.
    if (event.type === 'error') {
      if (this.errorsSeen.has(text)) return;
      this.errorsSeen.add(text);
    }
    this.counts.set(event.type, count);
    const note =
      count === LINES_PER_WINDOW ? ' (More such lines are left out for up to a minute.)' : '';
    if (stack)
      this.logger.error(printable(text) + note, stack.split('\n').map(printable).join('\n'));
    else this.logger[level](printable(text) + note);
  }
}

function lineOf(event: MessagingEvent): Line {
  const failure = describeFailure('error' in event ? event.error : '');
  const [cause, stack] = [explain(failure), failure.stack];
  const key = 'key' in event ? `, key ${JSON.stringify(excerpt(event.key!, 100))}` : '';
  const place = 'group' in event ? `"${event.stream}" (group "${event.group}"${key})` : '';
  switch (event.type) {
    case 'retry':
      return {
        level: 'warn',
        text: `Message ${event.id} of ${place} runs again in ${event.delay} ms, after attempt ${event.attempt}${event.step === undefined ? '' : ` of the step ${JSON.stringify(excerpt(event.step, 100))}`}: ${cause}`,
      };
    case 'dead-letter':
      return {
        level: 'error',
        text: `Message ${event.id} of ${place} is now the dead letter ${event.letterId} (${event.reason}): ${cause}`,
        stack,
      };
    case 'expired':
      return {
        level: 'warn',
        text: `Message ${event.id} of ${place} passed its ttl, and was not run.`,
      };
    case 'lease-lost':
      return {
        level: 'warn',
        text: `The lease on message ${event.id} of ${place} was lost while it ran, so it may run twice. If the event loop was blocked, raise "lease".`,
      };
    case 'recovered':
      return {
        level: 'warn',
        text: `Recovered ${event.count} message(s) of ${place} from the consumer ${event.consumer}.`,
      };
    case 'lost':
      return {
        level: 'error',
        text: `${event.count} message(s) of ${place} were trimmed from the stream before the group had read them, and are lost. Stop the program that uses XTRIM or MAXLEN on it, and set "retention" instead.`,
      };
    case 'breaker':
      return event.status === 'open'
        ? {
            level: 'error',
            text: `The breaker of ${place} is open, and its messages wait until a trial run succeeds: ${cause}`,
          }
        : { level: 'log', text: `The breaker of ${place} is closed, and its messages go on.` };
    case 'set-aside':
      return {
        level: 'error',
        text: `${event.count} row(s) of the outbox for "${event.stream}" were set aside (${event.cause}). Fix the cause, and resend them from the dashboard or the admin.`,
      };
    case 'broadcast-failed':
      return {
        level: 'error',
        text: `${event.handler} failed on a message from "${event.channel}": ${cause}`,
        stack,
      };
    case 'broadcast-dropped':
      return {
        level: 'warn',
        text: `${event.handler} can't keep up, and ${event.count} message(s) were dropped. Use a stream for work that must not be lost.`,
      };
    case 'connection':
      return event.status === 'lost'
        ? {
            level: 'warn',
            text: `The connection to Redis at ${event.server} is down (${event.cause}). Trying again.`,
          }
        : { level: 'log', text: `The connection to Redis at ${event.server} is back.` };
    case 'warning':
      return { level: 'warn', text: event.message };
    case 'error':
      return { level: 'error', text: `An error while ${event.during}: ${cause}` };
  }
}
