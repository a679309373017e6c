export const REPEAT = 'pulse';
export const REPEAT_STREAM = `redis-messaging:repeat:${REPEAT}`;
/** The stream of a `streams.repeat`, which nothing reads or trims. */
export const STREAM = 'digests';
export const EVERY = 200;
