import type { Cipher } from '../encryption/cipher.js';
import { hasCiphertext } from '../encryption/ciphertext.js';
import type { Activity } from '../wire/activity.js';
import { readFailure } from '../wire/dead-letter.js';
import type { Failure } from '../wire/failure.js';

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
