import { queueContract, type QueueContract } from '../contracts/queue-contract.js';
import type { Producer } from '../producer/producer.js';
import type { Runtime } from '../runtime.js';

/** Pushes jobs onto plain Redis lists, which other programs can push to and pop from too. */
export class RedisQueues {
  constructor(
    private readonly runtime: Runtime,
    private readonly producer: Producer,
  ) {}

  /** An `LPUSH` that adds the job once, even where it has to be sent again. Resolves to the list's length. */
  async push<Input = unknown>(
    queue: string | QueueContract<Input, unknown>,
    payload: NoInfer<Input>,
  ): Promise<number> {
    const source = this.runtime.sourceOf(queueContract(queue, 'RedisQueues.push: the queue'));
    return await this.producer.push(source, payload);
  }
}
