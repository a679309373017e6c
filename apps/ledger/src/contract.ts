import { defineStream } from 'nestjs-redis-messaging';
import { z } from 'zod';

const ID = 'must be text of 1 to 64 letters, digits, "-" or "_"';
const NO_ENTRY_ID = 'must not be two numbers with a "-" between them';
const CENTS = 'must be a whole number of cents, from 1 to 99999999';
const account = z.enum(['checking', 'savings'], 'must be "checking" or "savings"');

export const transferSchema = z
  .strictObject({
    /** The client chooses it, so that it can repeat a request that got no answer. */
    id: z
      .string(ID)
      .regex(/^[\w-]{1,64}$/, ID)
      .regex(/^(?!\d+-\d+$)/, NO_ENTRY_ID),
    from: account,
    to: account,
    amount: z.int(CENTS).min(1, CENTS).max(99_999_999, CENTS),
    /** Makes the handler fail once after its commit, to show the inbox at work. */
    failOnce: z.boolean('must be true or false').optional(),
  })
  .refine(({ from, to }) => from !== to, { path: ['to'], error: 'must differ from "from"' });

export type TransferRequest = z.output<typeof transferSchema>;

export const AcceptedTransfers = defineStream('transfers', { schema: transferSchema });
