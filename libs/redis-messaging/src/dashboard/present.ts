import type { DeadLetterCause } from '../admin/dead-letter-store.js';
import type { MessageDetails } from '../admin/message-details.js';
import type { TimelineStep } from '../admin/timeline.js';
import type { GroupOutcome } from '../admin/outcomes.js';
import type { PendingEntry } from '../admin/pending-entries.js';
import type { FoundMessage } from '../admin/search.js';
import type { UpcomingMessage } from '../admin/upcoming.js';
import type { SetAsideRow } from '../outbox-hooks.js';
import type { StreamEntry } from '../wire/entry.js';
import type { DeadLetter } from '../wire/presented-letter.js';
import type * as Sent from './protocol.js';
import { show, showIfAny, showIfSet, showName } from './shown.js';

// Turns what the admin gives into what the page gets: users' values as text, and times as numbers.

export function cause({ example, lastFailedAt, ...rest }: DeadLetterCause): Sent.Cause {
  return { ...rest, reason: example.reason, lastFailedAt: lastFailedAt.getTime() };
}

export function entry({ id, type, key, tenant, headers, payload }: StreamEntry): Sent.Entry {
  return {
    id,
    type: showName(type),
    key: showName(key),
    tenant: showName(tenant),
    headers: showIfAny(headers),
    payload: showPayload(payload),
  };
}

export function letter(given: DeadLetter): Sent.Letter {
  const { messageId, group, reason, error, attempts, version, undone, notUndone } = given;
  return {
    ...entry(given),
    messageId,
    group,
    reason,
    error,
    attempts,
    version,
    undone,
    notUndone,
    steps: showIfAny(given.steps),
    failedAt: given.failedAt.getTime(),
  };
}

export function pending({ key, payload, retryAt, ...rest }: PendingEntry): Sent.Pending {
  return { ...rest, key: showName(key), payload: showPayload(payload), retryAt: epochOf(retryAt) };
}

export function match(found: FoundMessage): Sent.Match {
  const { kind, time, groups } = found;
  const outcomes = groups.map(({ group, state, job, isPostponed }) => ({
    group,
    state,
    isPostponed,
    job: job && { state: job.state },
  }));
  return { ...entry(found), kind, time: epochOf(time), groups: outcomes };
}

export function message(details: MessageDetails): Sent.Message {
  const { priority, expiresAt, isInStream } = details;
  const groups = details.groups.map(({ version, steps, waitsFor, parent, ...rest }) => ({
    ...outcome(rest),
    version,
    steps: steps.map(step),
    waitsFor,
    parent,
  }));
  return { ...entry(details), priority, expiresAt: epochOf(expiresAt), isInStream, groups };
}

export function upcoming(given: UpcomingMessage): Sent.Upcoming {
  const { kind, name, recurrence, dueAt } = given;
  return { ...entry(given), kind, name, recurrence, dueAt: epochOf(dueAt) };
}

export function setAside({ key, payload, addedAt, ...rest }: SetAsideRow): Sent.SetAside {
  return { ...rest, key: showName(key), payload: show(payload), addedAt: addedAt.getTime() };
}

function outcome({ retryAt, wakesAt, job, error, ...rest }: GroupOutcome): Sent.ShownOutcome {
  return {
    ...rest,
    error: error ?? job?.error,
    retryAt: epochOf(retryAt),
    wakesAt: epochOf(wakesAt),
    job: job && {
      state: job.state,
      standing: job.standing,
      progress: showIfSet(job.progress),
      result: showIfSet(job.result),
    },
  };
}

function step({ value, since, until, ...rest }: TimelineStep): Sent.Step {
  return { ...rest, value: showIfSet(value), since: epochOf(since), until: epochOf(until) };
}

/** A trimmed entry and a `@Repeat` have none. */
function showPayload(payload: unknown): Sent.Shown {
  return showIfSet(payload) ?? { text: '(no payload)', line: '(no payload)', isCut: false };
}

/** A wait with no deadline has a `Date` that is no time. */
function epochOf(date: Date | undefined): number | undefined {
  return date && !Number.isNaN(date.getTime()) ? date.getTime() : undefined;
}
