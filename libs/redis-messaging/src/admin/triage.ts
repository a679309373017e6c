import { GROUP_STATES, GroupState, rankOf } from './group-state.js';
import { StreamDetails } from './stream-stats.js';

/** The figures of several streams, added up. */
export interface Totals {
  readonly streams: number;
  readonly lag: number;
  readonly pending: number;
  readonly retrying: number;
  readonly suspended: number;
  readonly deadLetters: number;
  /**
   * The change in `added` or `finished` over time gives a rate. Either can also fall: `finished`
   * after a move back or a redrive, and both if a stream is deleted.
   */
  readonly added: number;
  readonly finished: number;
  /** How many groups are in each state. */
  readonly groups: Readonly<Record<GroupState, number>>;
}

/** Every stream and queue at a glance. */
export interface Triage {
  /** The totals of every stream and queue, regardless of the filter and the page. */
  readonly totals: Totals;
  /** How many streams and queues pass the filter. */
  readonly matching: number;
  /**
   * A page of the matching streams, sorted by their worst group's state. Within a state, streams
   * with dead letters come first, and then the order is by name.
   */
  readonly streams: StreamDetails[];
}

/** `filter` is part of a stream's name, a group's name or a state, in any letter case. */
export function triageOf(
  all: readonly StreamDetails[],
  filter: string,
  offset: number,
  limit: number,
): Triage {
  const wanted = filter.trim().toLowerCase();
  const wordsOf = ({ name, groups }: StreamDetails): string[] => [
    name,
    ...groups.flatMap((group) => [group.name, group.state, group.state.replace('-', ' ')]),
  ];
  const matching = all
    .filter((stream) => wordsOf(stream).some((word) => word.toLowerCase().includes(wanted)))
    .sort(
      (a, b) =>
        rankOf(a.groups) - rankOf(b.groups) || Math.sign(b.deadLetters) - Math.sign(a.deadLetters),
    );
  return {
    totals: totalsOf(all),
    matching: matching.length,
    streams: matching.slice(offset, offset + limit),
  };
}

function totalsOf(streams: readonly StreamDetails[]): Totals {
  const groups = streams.flatMap((stream) => stream.groups);
  const sum = <Name extends string>(items: readonly Record<Name, number>[], name: Name): number =>
    items.reduce((total, item) => total + item[name], 0);
  const counts = GROUP_STATES.map((state) => [
    state,
    groups.filter((group) => group.state === state).length,
  ]);
  return {
    streams: streams.length,
    lag: sum(groups, 'lag'),
    pending: sum(groups, 'pending'),
    retrying: sum(groups, 'retrying'),
    suspended: sum(groups, 'suspended'),
    deadLetters: sum(streams, 'deadLetters'),
    added: sum(streams, 'added'),
    finished: sum(groups, 'finished'),
    groups: Object.fromEntries(counts) as Totals['groups'],
  };
}
