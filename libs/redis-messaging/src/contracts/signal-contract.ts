import { checkObject, mustBe, name } from '../options/checks.js';
import { type Duration, durationFrom } from '../options/duration.js';
import { keyText } from '../options/write-options.js';
import { type Contract, isContract } from './contract.js';
import { schema, type Schema } from './schema.js';
import { sourceContract, type SourceContract } from './source-contract.js';

/** The options of `defineSignal`. */
export interface SignalContractOptions {
  /** How long a signal is kept for messages that have yet to wait for it. Default: `'30d'`. */
  keepFor?: Duration;
}

/** One signal: its kind, and what it is about. */
export interface Signal<
  Input = unknown,
  Output = Input,
  Name extends string = string,
> extends Contract<'signal', Input, Output> {
  readonly name: Name;
  readonly id: string;
  readonly source: SourceContract;
  readonly keepFor: number;
}

/** A kind of signal that the handlers of one stream can wait for. */
export interface SignalContract<Input = unknown, Output = Input, Name extends string = string> {
  readonly name: Name;
  /** The signal for one thing, such as an order. Numbers and their text are the same id. */
  for(id: string | number): Signal<Input, Output, Name>;
}

type AnySourceOfSignals = string | SourceContract<never>;

const SIGNAL_KEEP_MS = 30 * 86_400_000;

/** Names a signal and types its payload. A `schema` is checked at the sender and at the handler. */
export function defineSignal<Input, Output, const Name extends string>(
  stream: AnySourceOfSignals,
  signal: Name,
  options: SignalContractOptions & { schema: Schema<Input, Output> },
): SignalContract<Input, Output, Name>;
export function defineSignal<Payload = unknown, const Name extends string = string>(
  stream: AnySourceOfSignals,
  signal: Name,
  options?: SignalContractOptions,
): SignalContract<Payload, Payload, Name>;
export function defineSignal(
  stream: unknown,
  signal: string,
  options: object = {},
): SignalContract {
  const where = `defineSignal(${JSON.stringify(name(signal, 'defineSignal: the name'))})`;
  const source = sourceContract(stream, `${where}: the stream`);
  const { keepFor = SIGNAL_KEEP_MS, ...rest } = checkObject(
    { schema, keepFor: durationFrom(1) },
    options,
    where,
  );
  const idLabel = `${where}.for: the id`;
  return Object.freeze({
    name: signal,
    for: (id: unknown): Signal =>
      Object.freeze({
        kind: 'signal',
        name: signal,
        id: keyText(id, idLabel),
        source,
        keepFor,
        ...rest,
      }),
  });
}

export function oneSignal(value: unknown, where: string): Signal {
  if (isContract(value, 'signal')) return value as Signal;
  throw mustBe(
    'a signal with its id, as in Packed.for(order.id), where Packed is from defineSignal',
    value,
    where,
  );
}

/** A signal as keys and scripts name it. No such name starts with another. */
export function storedNameOf({ name: kind, id }: Signal): string {
  return JSON.stringify([kind, id]);
}

/** How the stored names of all the signals of one name start. */
export function storedNameStart(kind: string): string {
  return `[${JSON.stringify(kind)},`;
}
