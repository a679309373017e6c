import type { JobSnapshot } from '../wire/job.js';

/** Gets a job's snapshots in order, up to the final one. */
export interface JobObserver {
  /** For a request, gets what its handler sends ahead of the reply. */
  part?(text: string): void;
  next(snapshot: JobSnapshot): void;
  error(error: unknown): void;
  complete(): void;
}
