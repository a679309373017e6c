import type { Observable } from 'rxjs';

/** What a handler ends with, given what it returns: a value, a promise, an Observable, or a promise of one. */
type Completion<Returns> = LastOf<Awaited<Returns>>;
type LastOf<Value> = Value extends Observable<infer Last> ? Last : Value;

/** A result as its schema sees it, after JSON. */
type AsRead<Value> = Value extends { toJSON(): infer Json }
  ? Json
  : Value extends object
    ? { -readonly [Key in keyof Value]: AsRead<Value[Key]> }
    : Value;

type Fits<Value, Expected> = unknown extends Value
  ? true
  : [Value] extends [void] | [Expected]
    ? true
    : [AsRead<Value>] extends [Expected]
      ? true
      : false;

/**
 * `unknown` if a handler may return this, and otherwise a type that no handler has. It may return what
 * its contract's `result` takes, nothing if its group only listens, or `unknown` if an interceptor makes the result.
 */
export type ResultCheck<Returns, Expected> = unknown extends Expected
  ? unknown
  : Fits<Completion<Returns>, Expected> extends true
    ? unknown
    : { "The handler must return its contract's result": Expected };
