import { Check, Checked, checkObject, isObject, listOf, mustBe } from './checks.js';

/** A class or an instance with this method. */
type Enhancer<Method extends string> =
  | Record<Method, (...args: never[]) => unknown>
  | (new (...args: never[]) => Record<Method, (...args: never[]) => unknown>);

/** What runs for every handler, before the enhancers of its class and its method. */
export interface EnhancerOptions {
  guards?: readonly Enhancer<'canActivate'>[];
  interceptors?: readonly Enhancer<'intercept'>[];
  pipes?: readonly Enhancer<'transform'>[];
  filters?: readonly Enhancer<'catch'>[];
}

function having(method: string): Check<object[]> {
  return listOf((value, where) => {
    const members: unknown = typeof value === 'function' ? value.prototype : value;
    if (isObject(members) && typeof members[method] === 'function') return value as object;
    throw mustBe(`a class or an instance with the method "${method}"`, value, where);
  });
}

const CHECKS = {
  guards: having('canActivate'),
  interceptors: having('intercept'),
  pipes: having('transform'),
  filters: having('catch'),
} as const;

export type CheckedEnhancers = Checked<typeof CHECKS>;

export function enhancers(value: unknown, where: string): CheckedEnhancers {
  return checkObject(CHECKS, value, where);
}
