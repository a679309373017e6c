import { policyFor, type RetentionPolicy } from '../options/retention-options.js';
import type { Runtime } from '../runtime.js';
import { REPEAT_STREAM_PREFIX, type StreamKeys } from '../wire/keys.js';

/** A `@Repeat` keeps no finished tick, which a group that is made again would run twice. */
export function policyOf({ features }: Runtime, { name }: StreamKeys): RetentionPolicy | undefined {
  const policy = policyFor(features.retention, name);
  return name.startsWith(REPEAT_STREAM_PREFIX) ? { ...policy, maxLength: 0 } : policy;
}

/** Whether finished entries stay for good. A queue deletes its own, and dead letters have their own limit. */
export function keepsAll(runtime: Runtime, keys: StreamKeys): boolean {
  if (keys.list !== undefined || keys.name.endsWith('}:dlq')) return false;
  const { maxAge, maxLength } = policyOf(runtime, keys) ?? {};
  return maxAge === undefined && maxLength === undefined;
}
