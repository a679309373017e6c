import { setTimeout as sleep } from 'node:timers/promises';
import type { MessageContext } from '../../../../libs/redis-messaging/src/workflow/message-context.js';
import { SendError } from '../../../../libs/redis-messaging/src/errors.js';
import { Kind, type LedgerWriter, packId } from '../../ledger.js';
import type { Task } from './plan.js';

/** Records how the write of a task to one lane ended. */
export async function noteWrite(
  ledger: LedgerWriter,
  group: number,
  message: number,
  write: Promise<unknown>,
): Promise<void> {
  try {
    await write;
    ledger.write(Kind.TaskAccepted, { group, message });
  } catch (error) {
    if (!(error instanceof SendError)) throw error;
    if (error.outcome === 'not-sent') ledger.write(Kind.TaskNotSent, { group, message });
  }
}

/** Runs a task as its nature says, and records its start and its end. */
export async function runTask(
  ledger: LedgerWriter,
  group: number,
  { message, nature }: Task,
  ctx: MessageContext,
  shortestMs: number = 2,
): Promise<void> {
  const fields = { group, message, attempt: ctx.attempt, value: packId(ctx.id) };
  ledger.write(Kind.TaskBegan, fields);
  await sleep(shortestMs + (message % 30));
  const fails = nature === 'hopeless' || (nature === 'flaky' && ctx.attempt === 1);
  ledger.write(fails || ctx.signal.aborted ? Kind.TaskStopped : Kind.TaskDone, fields);
  if (fails) throw new Error('The task was made to fail.');
}
