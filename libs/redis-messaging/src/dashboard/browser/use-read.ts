import { useLayoutEffect, useState } from 'preact/hooks';
import type { Page, Reads } from '../protocol.js';
import { encode, type Query, read } from './api.js';
import { Reader, type Repeat } from './reader.js';

export interface Reading<Value> {
  /** The last answer. It stays while another page of it loads, so that the focus has somewhere to stay. */
  readonly value?: Value | undefined;
  /** When it came. */
  readonly at?: number | undefined;
  /** Why there is no value, or why it is stale. */
  readonly trouble?: string | undefined;
}

const onScreen = new Set<{ read(): Promise<void> }>();

/** Reads everything on the screen again. */
export async function refresh(): Promise<void> {
  await Promise.all([...onScreen].map((reader) => reader.read()));
}

/** Rows hold still while somebody works on them, but a list with none has nothing to disturb. */
export function whileEmpty({ items }: Pick<Page<unknown>, 'items'>): boolean {
  return items.length === 0;
}

/** For what costs too much to read again unasked. */
export function once(): boolean {
  return false;
}

/** With no `query`, it reads nothing. */
export function useRead<Name extends keyof Reads>(
  name: Name,
  query: Query | undefined,
  repeat: Repeat<Reads[Name]>,
): Reading<Reads[Name]> {
  const [reading, setReading] = useState<Reading<Reads[Name]> & { subject?: string }>({});
  // One stream's or group's rows must never be shown, and so repaired, as another's.
  const subject = query && encode({ ...query, after: undefined, filter: undefined });
  useLayoutEffect(() => {
    if (!query) return undefined;
    let own: Reading<Reads[Name]> = {};
    const reader = new Reader({
      load: (signal) => read(name, query, signal),
      repeat,
      onValue: (value) => {
        own = { value, at: Date.now() };
        setReading({ subject, ...own });
      },
      // The answer to another page must not pass for this one's.
      onTrouble: (trouble) => setReading({ subject, ...own, trouble }),
    });
    onScreen.add(reader);
    void reader.read();
    return () => {
      onScreen.delete(reader);
      reader.stop();
    };
  }, [name, query && encode(query)]);
  return reading.subject === subject ? reading : {};
}
