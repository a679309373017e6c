import type { DeadLetterCause } from '../admin/dead-letter-store.js';
import type { MessageDetails } from '../admin/message-details.js';
import type { GroupOutcome } from '../admin/outcomes.js';
import type { PendingEntry } from '../admin/pending-entries.js';
import type { FoundMessage } from '../admin/search.js';
import type { StreamDetails } from '../admin/stream-stats.js';
import type { TimelineStep } from '../admin/timeline.js';
import type { UpcomingMessage } from '../admin/upcoming.js';
import type { SetAsideRow } from '../outbox-hooks.js';
import type { StreamEntry } from '../wire/entry.js';
import type { Failure } from '../wire/failure.js';
import type { DeadLetter } from '../wire/presented-letter.js';
import type * as Sent from './protocol.js';
import type { Redact, ValueKind } from './redaction.js';
import { show, showIfAny, showName } from './shown.js';

/** Turns what the admin gives into what the page gets: users' values redacted and as text, and times as numbers. */
export class Presenter {
  constructor(
    private readonly redact: Redact,
    private readonly stream: string,
  ) {}

  /** The presenter of another stream's values. */
  of(stream: string): Presenter {
    return new Presenter(this.redact, stream);
  }

  details(details: StreamDetails): StreamDetails {
    const own = this.of(details.name);
    const groups = details.groups.map((group) => ({
      ...group,
      commonestError: own.errorText(group.commonestError),
    }));
    return { ...details, groups };
  }

  cause({ example, lastFailedAt, label, ...rest }: DeadLetterCause): Sent.Cause {
    return {
      ...rest,
      label: this.errorText(label),
      reason: example.reason,
      lastFailedAt: lastFailedAt.getTime(),
    };
  }

  entry({ id, type, key, tenant, headers, payload }: StreamEntry): Sent.Entry {
    return {
      id,
      type: showName(type),
      key: showName(key),
      tenant: showName(tenant),
      headers: Object.keys(headers).length > 0 ? this.value('headers', headers) : undefined,
      payload: this.payload(payload),
    };
  }

  letter(given: DeadLetter): Sent.Letter {
    const { messageId, group, reason, error, attempts, version, undone, notUndone } = given;
    const steps = Object.entries(given.steps).map(([name, value]) => [
      name,
      this.redacted('step', value),
    ]);
    return {
      ...this.entry(given),
      messageId,
      group,
      reason,
      error: this.error(error),
      attempts,
      version,
      undone,
      notUndone,
      steps: showIfAny(Object.fromEntries(steps)),
      failedAt: given.failedAt.getTime(),
    };
  }

  pending({ key, payload, error, retryAt, waits, wakesAt, ...rest }: PendingEntry): Sent.Pending {
    return {
      ...rest,
      key: showName(key),
      payload: this.payload(payload),
      error: error && this.error(error),
      retryAt: epochOf(retryAt),
      waits: waits?.map(({ name, kind }) => ({ name, kind })),
      wakesAt: epochOf(wakesAt),
    };
  }

  match(found: FoundMessage): Sent.Match {
    const { kind, time, groups } = found;
    const outcomes = groups.map(({ group, state, job, jobId, isPostponed }) => ({
      group,
      state,
      jobId,
      isPostponed,
      job: job && { state: job.state },
    }));
    return {
      ...this.entry(found),
      stream: this.stream,
      kind,
      time: epochOf(time),
      groups: outcomes,
    };
  }

  message(details: MessageDetails): Sent.Message {
    const { priority, expiresAt, isInStream } = details;
    const groups = details.groups.map(({ version, steps, waitsFor, parent, ...rest }) => ({
      ...this.outcome(rest),
      version,
      steps: steps.map((step) => this.step(step)),
      waitsFor,
      parent,
    }));
    return { ...this.entry(details), priority, expiresAt: epochOf(expiresAt), isInStream, groups };
  }

  upcoming(given: UpcomingMessage): Sent.Upcoming {
    const { kind, name, recurrence, dueAt } = given;
    const { stream } = this;
    return { ...this.entry(given), stream, kind, name, recurrence, dueAt: epochOf(dueAt) };
  }

  setAside({ key, payload, addedAt, ...rest }: SetAsideRow): Sent.SetAside {
    const shown = this.of(rest.stream).payload(payload);
    return { ...rest, key: showName(key), payload: shown, addedAt: addedAt.getTime() };
  }

  signal(payload: unknown): Sent.Shown {
    return this.value('step', payload) ?? NO_PAYLOAD;
  }

  /** A trimmed entry and a `@Repeat` have none. */
  payload(payload: unknown): Sent.Shown {
    return this.value('payload', payload) ?? NO_PAYLOAD;
  }

  private outcome({
    retryAt,
    wakesAt,
    job,
    error = job?.error,
    ...rest
  }: GroupOutcome): Sent.ShownOutcome {
    return {
      ...rest,
      error: error && this.error(error),
      retryAt: epochOf(retryAt),
      wakesAt: epochOf(wakesAt),
      job: job && {
        state: job.state,
        standing: job.standing,
        progress: this.value('progress', job.progress),
        result: this.value('result', job.result),
      },
    };
  }

  private step({ value, error, since, until, ...rest }: TimelineStep): Sent.Step {
    return {
      ...rest,
      ...(error && { error: { ...error, message: this.errorText(error.message) } }),
      value: this.value('step', value),
      since: epochOf(since),
      until: epochOf(until),
    };
  }

  private error({ name, message, cause, stack }: Failure): Failure {
    return {
      name,
      message: this.errorText(message),
      cause: this.errorText(cause),
      stack: this.errorText(stack),
    };
  }

  private errorText<Text extends string | undefined>(text: Text): Text | string {
    const redacted = this.redacted('error', text);
    return text === undefined || typeof redacted === 'string'
      ? (redacted as Text)
      : show(redacted).line;
  }

  private value(kind: ValueKind, value: unknown): Sent.Shown | undefined {
    return value === undefined ? value : show(this.redacted(kind, value));
  }

  private redacted(kind: ValueKind, value: unknown): unknown {
    return value === undefined ? value : this.redact(value, { stream: this.stream, kind });
  }
}

const NO_PAYLOAD: Sent.Shown = { text: '(no payload)', line: '(no payload)', isCut: false };

/** A wait with no deadline has a `Date` that is no time. */
function epochOf(date: Date | undefined): number | undefined {
  return date && !Number.isNaN(date.getTime()) ? date.getTime() : undefined;
}
