import { SendError } from '../errors.js';
import { invalidOption } from '../options/checks.js';
import {
  MAX_WAITING_BYTES,
  MAX_WAITING_TEXT,
  releaseMemory,
  reserveMemory,
} from '../redis/write-memory.js';

/** Counts a set's encoded children among the process's waiting writes, until they have been sent. */
export class ChildrenMemory {
  private bytes = 0;

  constructor(private readonly step: string) {}

  /** Throws if the process has no room for this child. */
  add(bytes: number): void {
    if (this.bytes > 0 && this.bytes + bytes > MAX_WAITING_BYTES) {
      throw invalidOption(
        `The children of "${this.step}" hold over ${MAX_WAITING_TEXT} in all, which is more than this process can keep until they are sent. Send references and not the data, or split them over several calls.`,
      );
    }
    if (!reserveMemory(bytes)) {
      throw new SendError(
        'not-sent',
        `The children of "${this.step}" were not sent. ${MAX_WAITING_TEXT} of writes are already waiting, which is all that this process can hold.`,
      );
    }
    this.bytes += bytes;
  }

  release(): void {
    releaseMemory(this.bytes);
    this.bytes = 0;
  }
}
