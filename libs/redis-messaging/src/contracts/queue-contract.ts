import { checkObject, isObject, mustBe, name } from '../options/checks.js';
import {
  type Contract,
  isContract,
  SOURCE_CHECKS,
  type SourceContractOptions,
} from './contract.js';
import type { Schema } from './schema.js';

/** A list queue and the type of its jobs. It goes wherever a queue's name does. */
export type QueueContract<Input = unknown, Output = Input> = Contract<'queue', Input, Output>;

/** Names a list queue and types its jobs. A `schema` is checked at the sender and at the handler. */
export function defineQueue<Input, Output>(
  queue: string,
  options: SourceContractOptions & { schema: Schema<Input, Output> },
): QueueContract<Input, Output>;
export function defineQueue<Payload = unknown>(
  queue: string,
  options?: SourceContractOptions<Payload>,
): QueueContract<Payload>;
export function defineQueue(queue: string, options: object = {}): QueueContract {
  const where = `defineQueue(${JSON.stringify(name(queue, 'defineQueue: the name'))})`;
  return Object.freeze({
    kind: 'queue',
    name: queue,
    ...checkObject(SOURCE_CHECKS, options, where),
  });
}

/** A bare name is a contract with no options. */
export function queueContract(value: unknown, where: string): QueueContract {
  if (isContract(value, 'queue')) return value as QueueContract;
  if (isObject(value)) throw mustBe("a queue's name, or a contract from defineQueue", value, where);
  return { kind: 'queue', name: name(value, where) };
}
