import { randomBytes } from 'node:crypto';

export const OLD_KEY = randomBytes(32).toString('hex');
export const NEW_KEY = randomBytes(32).toString('base64');

const both = { old: OLD_KEY, new: NEW_KEY };

/** The module's options in each deploy of a rotation. */
export const OLD_ONLY = { encryption: { current: 'old', keys: { old: OLD_KEY } } };
export const READS_NEW = { encryption: { current: 'old', keys: both } };
export const WRITES_NEW = { encryption: { current: 'new', keys: both } };
