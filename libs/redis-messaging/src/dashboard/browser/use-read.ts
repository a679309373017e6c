import { useLayoutEffect, useState } from 'preact/hooks';
import type { Page, Reads } from '../protocol.js';
import { encode, type Query, read } from './api.js';
import { Reader, type Repeat } from './reader.js';

export interface Reading<Value> {
  /** The last answer. It stays while another page of it loads, so that the focus has somewhere to stay. */
  readonly value?: Value | undefined;
  /** When it came. */
  readonly at?: number | undefined;
  /** Whether it is read again by itself. */
  readonly isLive?: boolean | undefined;
  /** Why there is no value, or why it is stale. */
  readonly trouble?: string | undefined;
}

interface Refreshable {
  read(): Promise<void>;
}

const onScreen = new Set<Refreshable>();
/** The address at which the latest repair was made. */
let repairedAt: string | undefined;

/** Includes it in `refresh`, until the function that this returns is called. */
export function putOnScreen(shown: Refreshable): () => void {
  onScreen.add(shown);
  return () => void onScreen.delete(shown);
}

/** Reads everything on the screen again. */
export async function refresh(): Promise<void> {
  await Promise.all([...onScreen].map((reader) => reader.read()));
}

/** A repair's effects come later, as when letters fail again. So the lists at its address stay live. */
export function followRepair(place: string): Promise<void> {
  repairedAt = place;
  return refresh();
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
      repeat: repeat === true || ((value) => location.hash === repairedAt || repeat(value)),
      onValue: (value, isLive) => {
        own = { value, at: Date.now(), isLive };
        setReading({ subject, ...own });
      },
      // The answer to another page must not pass for this one's.
      onTrouble: (trouble) => setReading({ subject, ...own, trouble }),
    });
    const takeOffScreen = putOnScreen(reader);
    void reader.read();
    return () => {
      takeOffScreen();
      reader.stop();
    };
  }, [name, query && encode(query)]);
  return reading.subject === subject ? reading : {};
}
