import { type Eventually, andThen } from '../async/eventually.js';
import { mustBe } from '../options/checks.js';
import { formatPath } from '../wire/stringify-json.js';

interface Issue {
  readonly message: string;
  readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined;
}

type Result<Output> =
  { readonly value: Output; readonly issues?: undefined } | { readonly issues: readonly Issue[] };

/** Any Standard Schema, such as one of Zod, Valibot or ArkType. */
export interface Schema<Input = unknown, Output = Input> {
  readonly '~standard': {
    readonly validate: (value: unknown) => Result<Output> | Promise<Result<Output>>;
    readonly types?: { readonly input: Input; readonly output: Output } | undefined;
  };
}

const ISSUES_SHOWN = 10;

export function schema(value: unknown, where: string): Schema {
  const candidate = value as Partial<Schema> | null;
  if (typeof candidate?.['~standard']?.validate === 'function') return value as Schema;
  throw mustBe('a Standard Schema, such as one of Zod, Valibot or ArkType', value, where);
}

/** Gives the schema's output, or throws `fault` of a message that names each failing field. */
export function validate(
  against: Schema | undefined,
  value: unknown,
  fault: (message: string) => Error,
  what: string = 'payload',
): Eventually<unknown> {
  if (!against) return value;
  return andThen(against['~standard'].validate(value), (result) => {
    if (!result.issues) return result.value;
    const lines = result.issues.slice(0, ISSUES_SHOWN).map(({ path = [], message }) => {
      const keys = Array.from(path, (step) => (typeof step === 'object' ? step.key : step));
      return `${formatPath(what, keys)}: ${message.slice(0, 300)}`;
    });
    throw fault(`The ${what} doesn't match its schema. ${lines.join('; ')}`);
  });
}
