import {
  keepsSteps,
  ownCodeOf,
  StepFailedError,
  UnrecoverableError,
  unrecoverable,
} from '../errors.js';
import { describeFailure } from './failure.js';

/** A step's error, as its journal keeps it for later runs. */
export interface Thrown {
  readonly name: string;
  readonly message: string;
  readonly code?: string | number | undefined;
  /** Set for the errors of this package that decide what becomes of a message. */
  readonly kind?: 'decision' | 'stop' | 'spent' | undefined;
  /** The last error of a step whose retries are spent. */
  readonly cause?: Thrown | undefined;
}

const LONGEST_CODE = 200;

export function describeThrown(error: unknown): Thrown {
  const { name, message } = describeFailure(error);
  const code = codeOf(error);
  const ownCode = ownCodeOf(error);
  if (ownCode === 'STEP_FAILED')
    return { name, message, code, kind: 'spent', cause: describeThrown((error as Error).cause) };
  if (ownCode !== 'UNRECOVERABLE') return { name, message, code };
  return { name, message, code, kind: keepsSteps(error) ? 'stop' : 'decision' };
}

/** An error with the same `name`, `message` and `code`. */
export function reviveThrown(thrown: Thrown): Error {
  const { name, code } = thrown;
  return Object.assign(errorOf(thrown), { name }, code !== undefined && { code });
}

function errorOf({ kind, message, cause }: Thrown): Error {
  if (kind === 'spent') return new StepFailedError(message, cause && reviveThrown(cause));
  if (kind === 'stop') return unrecoverable(message);
  return kind === 'decision' ? new UnrecoverableError(message) : new Error(message);
}

/** A getter may throw. */
function codeOf(error: unknown): Thrown['code'] {
  try {
    const { code } = Object(error) as { code?: unknown };
    if (typeof code === 'string') return code.slice(0, LONGEST_CODE);
    return Number.isFinite(code) ? (code as number) : undefined;
  } catch {
    return undefined;
  }
}
