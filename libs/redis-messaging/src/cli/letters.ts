import type { LetterFilter } from '../admin/dead-letter-store.js';
import { entryId } from '../options/position.js';
import { idBefore } from '../wire/ids.js';
import type { DeadLetter } from '../wire/presented-letter.js';
import type { Invocation } from './command.js';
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
  const ids = typed
    .flatMap((word) =>
      word
        .trim()
        .replace(/,$/, '')
        .split(/[\s,]+/),
    )
    .map((id) => entryId(id, "A dead letter's id"));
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
