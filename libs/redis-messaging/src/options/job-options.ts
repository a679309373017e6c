import { callable, type Check, type Checked, checkObject, invalidOption, name } from './checks.js';
import { type Duration, durationFrom } from './duration.js';
import { checkIdBesideKeys, ownId, type OwnIdOptions } from './own-id.js';
import { type AddOptions, WRITE_CHECKS } from './write-options.js';

/** The options of `RedisStreams.submit`. */
export interface SubmitOptions extends AddOptions, OwnIdOptions {
  /** The group whose outcome is kept. Other groups get the message as usual. */
  group: string;
  /** How long the job's record stays after its end. Default: `'24h'`. */
  keepFor?: Duration;
}

/** The options of `RedisStreams.request`. */
export interface RequestOptions extends Pick<
  SubmitOptions,
  'group' | 'key' | 'tenant' | 'headers' | 'priority'
> {
  /** How long to wait. A request that has not started by then never does. Default: `'30s'`. */
  timeout?: Duration;
}

/** The options of `RedisStreams.signal`. */
export interface SignalOptions {
  /** Default: that of the signal's contract. */
  keepFor?: Duration;
}

const { key, tenant, headers, priority } = WRITE_CHECKS;
const keepFor = durationFrom(1);
const SUBMIT_CHECKS = { ...WRITE_CHECKS, keepFor, id: ownId } as const;
const REQUEST_CHECKS = { key, tenant, headers, priority, timeout: durationFrom(1) } as const;
const CHILD_CHECKS = { key, tenant, headers, priority, keepFor, undo: callable } as const;

type WithGroup<Shape> = Checked<Shape> & { readonly group: string };

export type CheckedSubmitOptions = WithGroup<typeof SUBMIT_CHECKS>;
export type CheckedRequestOptions = WithGroup<typeof REQUEST_CHECKS>;
export type CheckedChildOptions = WithGroup<typeof CHILD_CHECKS>;

export const checkSubmitOptions: Check<CheckedSubmitOptions> = withGroup(SUBMIT_CHECKS);
export const checkRequestOptions: Check<CheckedRequestOptions> = withGroup(REQUEST_CHECKS);
export const checkChildOptions: Check<CheckedChildOptions> = withGroup(CHILD_CHECKS);

export function checkSignalOptions(value: unknown, where: string): { keepFor?: number } {
  return value === undefined || value === null ? {} : checkObject({ keepFor }, value, where);
}

function withGroup<Shape extends Record<string, Check<unknown>>>(
  shape: Shape,
): Check<WithGroup<Shape>> {
  const checks = { group: name, ...shape };
  return (value, where) => {
    const checked = checkObject(checks, value ?? {}, where);
    checkIdBesideKeys(value, where);
    if (checked.group !== undefined) return checked as WithGroup<Shape>;
    throw invalidOption(
      `${where}: "group" is required. Name the group whose handler does the job.`,
    );
  };
}
