import type { Cipher } from '../encryption/cipher.js';
import { hasCiphertext } from '../encryption/ciphertext.js';
import { readFailure } from './dead-letter.js';
import type { Failure } from './failure.js';

/** What a consumer says of its work at each sweep, for those who look from outside. Times are on Redis's clock. */
export interface Activity {
  /** Its latest outcomes. */
  readonly succeeded: number;
  readonly failed: number;
  /** A few of the latest errors. */
  readonly errors: readonly Failure[];
  /** When its longest runs started, by ref. */
  readonly started: Readonly<Record<string, number>>;
  /** Why it is not getting on, as a clause. */
  readonly stuck?: string | undefined;
  /** The limits that it runs under, where it has a free slot. */
  readonly limits?: readonly string[] | undefined;
  /** For how many ms every slot has been taken. */
  readonly busyFor: number;
}

/** A script parses this JSON, so an encrypted error goes in as a string. */
export function writeActivity(activity: Activity | undefined, cipher: Cipher): string | undefined {
  const errors = activity?.errors.map((error) => {
    const stored = cipher.encryptFailure(error);
    return hasCiphertext(stored) ? stored : error;
  });
  return activity && JSON.stringify({ ...activity, errors });
}

export function readActivity(json: string, cipher: Cipher): Activity {
  const stored = JSON.parse(json) as Omit<Activity, 'errors'> & { errors: (Failure | string)[] };
  const errors = stored.errors.map((error) =>
    typeof error === 'string' ? readFailure(cipher.decryptJson(error)) : error,
  );
  return { ...stored, errors };
}
