import type { StreamDetails } from '../admin/stream-stats.js';
import { invalidOption } from '../options/checks.js';
import type { Invocation, Services } from './command.js';
import { notFound } from './exit.js';

const PAGE = 100;

export async function allStreams({ admin }: Services): Promise<StreamDetails[]> {
  const streams: StreamDetails[] = [];
  for (;;) {
    const page = await admin.overview({ limit: PAGE, after: streams.at(-1)?.name });
    streams.push(...page);
    if (page.length < PAGE) return streams;
  }
}

/** Throws where Redis has no trace of the name, so that a typo never passes for an empty stream. */
export async function existingStream({ admin }: Services, name: string): Promise<StreamDetails> {
  const stream = await admin.describe(name);
  if (stream.added + stream.deadLetters + stream.groups.length > 0) return stream;
  throw notFound(`There is no stream or queue "${name}". "status" lists them. Check --prefix too.`);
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
