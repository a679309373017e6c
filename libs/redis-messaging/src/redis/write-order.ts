import { type Eventually, InOrder, isPending } from '../async/eventually.js';
import { within } from '../async/timers.js';
import type { WaitGroup } from '../async/wait-group.js';
import { SendError } from '../errors.js';

/** Keeps writes in the order of their calls, where some must first wait for an asynchronous schema. */
export class WriteOrder {
  private readonly order = new InOrder();

  constructor(
    private readonly writes: WaitGroup,
    private readonly timeout: number,
  ) {}

  run<Checked, Result>(
    name: string,
    checked: Eventually<Checked>,
    write: (checked: Checked) => Promise<Result>,
  ): Promise<Result> {
    if (!isPending(checked) && !this.order.isBusy(name)) return write(checked);
    return this.writes.during(Promise.resolve(this.order.run(name, this.bound(checked), write)));
  }

  /** A schema that never answers would hold up every later write. */
  private async bound<Checked>(checked: Eventually<Checked>): Promise<Checked> {
    if (!isPending(checked) || (await within(this.timeout, checked))) return checked;
    throw new SendError(
      'not-sent',
      `The schema did not answer within sendTimeout, ${this.timeout} ms.`,
    );
  }
}
