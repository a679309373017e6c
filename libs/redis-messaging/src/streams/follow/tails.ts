import type { Runtime } from '../../runtime.js';
import type { StreamKeys } from '../../wire/keys.js';
import type { Cursor } from './pages.js';
import { Tail, type TailListener } from './tail.js';

/** One tail for each stream that has followers. */
export class Tails {
  private readonly open = new Map<string, Tail>();

  constructor(private readonly runtime: Runtime) {}

  /** A new tail starts at `end`, so that a follower which is far behind holds up no later one. */
  join(keys: StreamKeys, listener: TailListener, end: Cursor): Tail {
    let tail = this.open.get(keys.stream);
    if (!tail || tail.isClosed) {
      tail = new Tail(this.runtime.server, keys, end);
      this.open.set(keys.stream, tail);
    }
    tail.add(listener);
    return tail;
  }

  leave(keys: StreamKeys, listener: TailListener, tail: Tail): void {
    tail.remove(listener);
    if (tail.isClosed && this.open.get(keys.stream) === tail) this.open.delete(keys.stream);
  }
}
