import { useLayoutEffect, useState } from 'preact/hooks';
import type { Match, Reads } from '../protocol.js';
import { CallFailed, find, messageOf, type Query } from './api.js';
import { PERIOD_MS } from './reader.js';
import { putOnScreen } from './use-read.js';

export interface SearchState {
  readonly matches: readonly Match[];
  readonly searched: number;
  readonly total: number;
  /** A `'stopped'` search can go on. */
  readonly status: 'searching' | 'stopped' | 'done' | 'refused';
  readonly trouble?: string;
  readonly after?: string | undefined;
  /** When its first slice came. */
  readonly at?: number | undefined;
  /** It stops by itself once it has this many. */
  readonly wanted: number;
}

export interface Search extends SearchState {
  readonly stop: () => void;
  readonly goOn: () => void;
}

const BATCH = 25;
/** Beyond this many, the page lets go of the first ones that it found. */
const MOST_MATCHES = 500;
const START: SearchState = {
  matches: [],
  searched: 0,
  total: 0,
  status: 'searching',
  wanted: BATCH,
};

/** Searches slice by slice, and through an outage. Key its component by `query`. */
export function useSearch(query: Query): Search {
  const [state, setState] = useState(START);

  // Refresh, or a repair, starts it anew.
  useLayoutEffect(() => putOnScreen({ read: async () => setState({ ...START }) }), []);

  // Each new state asks for the slice after it.
  useLayoutEffect(() => {
    if (state.status !== 'searching') return undefined;
    const work = new AbortController();
    const step = async (): Promise<void> => {
      const next = await find({ ...query, after: state.after }, work.signal).then(
        (slice) => withSlice(state, slice),
        (error: unknown) => withTrouble(state, error),
      );
      if (!work.signal.aborted) setState(next);
    };
    const timer = setTimeout(() => void step(), state.trouble ? PERIOD_MS : 0);
    return () => {
      clearTimeout(timer);
      work.abort();
    };
  }, [state]);

  return {
    ...state,
    stop: () =>
      setState((now) => (now.status === 'searching' ? { ...now, status: 'stopped' } : now)),
    goOn: () =>
      setState((now) => {
        const matches = now.matches.slice(-MOST_MATCHES);
        return { ...now, matches, status: 'searching', wanted: matches.length + BATCH };
      }),
  };
}

function withSlice(state: SearchState, slice: Reads['find']): SearchState {
  const { matches: before, wanted, at = Date.now() } = state;
  const { items, next, searched, total } = slice;
  // A message with copies in several groups can turn up twice. A listed job has no id.
  const isNew = ({ stream, id }: Match): boolean =>
    id === '' || !before.some((old) => old.id === id && old.stream === stream);
  const matches = [...before, ...items.filter(isNew)];
  const status = next === undefined ? 'done' : matches.length >= wanted ? 'stopped' : 'searching';
  return { matches, searched, total, status, after: next, wanted, at };
}

function withTrouble(state: SearchState, error: unknown): SearchState {
  const isRefused = error instanceof CallFailed && [400, 403, 404].includes(error.status ?? 0);
  return { ...state, trouble: messageOf(error), status: isRefused ? 'refused' : 'searching' };
}
