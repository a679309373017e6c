import type { StreamDetails } from '../admin/stream-stats.js';
import type { Triage } from '../admin/triage.js';
import { invalidOption } from '../options/checks.js';
import { REPEAT_STREAM_PREFIX } from '../wire/keys.js';
import { closestTo } from './closest.js';
import type { Invocation, Services } from './command.js';
import { notFound } from './exit.js';

const PAGE = 10_000;

export const GROUP_HELP = '--group may be left out for a queue, or a stream with one group.';

/** Every stream that passes the filter, with trouble first. */
export async function triageAll({ admin }: Services, filter?: string): Promise<Triage> {
  // The order can change between two pages, and then a stream comes twice.
  const byName = new Map<string, StreamDetails>();
  for (let offset = 0; ; offset += PAGE) {
    const page = await admin.triage({ filter, offset, limit: PAGE });
    for (const stream of page.streams) byName.set(stream.name, stream);
    if (offset + PAGE >= page.matching) return { ...page, streams: [...byName.values()] };
  }
}

/** Throws where Redis has no trace of the name, so that a typo never passes for an empty stream. */
export async function existingStream(engine: Services, name: string): Promise<StreamDetails> {
  const stream = await engine.admin.describe(name);
  if (stream.exists || (await engine.admin.upcoming(name, { limit: 1 })).total > 0) return stream;
  const hint = (await suggestionFor(engine, name)) || ' "status" lists them. Check --prefix too.';
  throw notFound(`There is no stream or queue "${name}".${hint}`);
}

/** A sentence that names the stream that was probably meant, or else nothing. */
export async function suggestionFor(engine: Services, typed: string): Promise<string> {
  // A user who may not list keys still gets the error or the warning that this adds to.
  const { streams } = await triageAll(engine).catch(() => ({ streams: [] }));
  const names = streams.map(({ name }) => name).filter((name) => name !== typed);
  const meant =
    names.find((name) => name === REPEAT_STREAM_PREFIX + typed) ?? closestTo(typed, names);
  return meant === undefined ? '' : ` Did you mean "${meant}"?`;
}

/** The group that `--group` names, or else the only one. */
export async function chosenGroup({ engine, words: [name], flags }: Invocation): Promise<string> {
  const groups = (await existingStream(engine, name)).groups.map((group) => group.name);
  if (flags.group !== undefined) return flags.group;
  if (groups.length === 1) return groups[0]!;
  if (groups.length === 0) throw notFound(`"${name}" has no groups.`);
  throw invalidOption(
    `"${name}" has several groups. Choose one with --group: ${groups.join(', ')}.`,
  );
}
