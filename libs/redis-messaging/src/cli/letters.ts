import type { LetterFilter } from '../admin/dead-letter-store.js';
import { isEntryId } from '../options/own-id.js';
import { entryId } from '../options/position.js';
import { idBefore } from '../wire/ids.js';
import type { DeadLetter } from '../wire/presented-letter.js';
import type { Invocation, Services } from './command.js';
import { notFound } from './exit.js';
import { existingStream } from './lookup.js';

/** The options that choose letters, once the stream is known to exist. */
export async function filterOf({
  engine,
  flags: { group, cause, key, unsettled },
  words: [stream],
}: Invocation): Promise<LetterFilter> {
  await existingStream(engine, stream);
  return { group, cause, key, unsettled };
}

/** The letters whose ids follow the stream's name. One that is missing fails them all. */
export async function namedLetters(
  { engine, words: [stream, ...typed] }: Invocation,
  filter: LetterFilter,
): Promise<DeadLetter[]> {
  // An argument with no id in it, as from an unset variable, is an error and never means "all".
  const words = typed.flatMap((word) =>
    word
      .trim()
      .replace(/,$/, '')
      .split(/[\s,]+/),
  );
  const ids: string[] = [];
  for (const word of words)
    ids.push((await letterOfJob(engine, stream, word)) ?? entryId(word, "A dead letter's id"));
  const letters: DeadLetter[] = [];
  for (const id of new Set(ids)) {
    const [letter] = await engine.admin.deadLetters(stream, {
      ...filter,
      after: idBefore(id),
      limit: 1,
    });
    if (letter?.id !== id)
      throw notFound(
        `"${stream}" has no such dead letter: ${id}. "dlq list" shows their ids. Nothing was changed.`,
      );
    letters.push(letter);
  }
  return letters;
}

/** The id of the dead letter of the job that has this own id, if there is such a job. */
async function letterOfJob(
  { admin }: Services,
  stream: string,
  id: string,
): Promise<string | undefined> {
  if (id === '' || isEntryId(id)) return undefined;
  const job = (await admin.message(stream, id))?.groups.find(({ jobId }) => jobId === id);
  if (!job || job.letterId) return job?.letterId;
  throw notFound(`The job ${id} of "${stream}" has no dead letter. Nothing was changed.`);
}
