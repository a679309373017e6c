export const STREAM = 'reminders';
export const GROUP = 'mailing';
/** The key of the reminders that an operator skips. */
export const UNWANTED = 'unwanted';

export interface Reminder {
  readonly message: number;
}
