import { hash, randomBytes } from 'node:crypto';
import type { StreamKeys } from '../wire/keys.js';
import { dedupeAlias } from '../wire/outbox-schedule-id.js';

const WITH_DEDUPE_KEY = /^j[\da-f]{24}(k[\da-f]{16})$/;

/** The length of a `lookupOf`. */
export const LOOKUP_LENGTH = 22;

/** The id of a job that was given none. It ends with the alias of any `dedupeKey`. */
export function newJobId(dedupeKey: string | undefined): string {
  return `j${randomBytes(12).toString('hex')}${dedupeKey === undefined ? '' : dedupeAlias(dedupeKey)}`;
}

/** What a job's row is indexed by. A row and its repeats share it, be they by id or by `dedupeKey`. */
export function lookupOf({ stream }: StreamKeys, id: string): string {
  const [, shared = id] = WITH_DEDUPE_KEY.exec(id) ?? [];
  return hash('sha256', JSON.stringify([stream, shared]), 'base64url').slice(0, LOOKUP_LENGTH);
}
