import type { VNode } from 'preact';
import { count } from '../../../wire/format.js';
import type { Match } from '../../protocol.js';
import { type Query, withRetryNote } from '../api.js';
import { time } from '../time.js';
import { type Search, useSearch } from '../use-search.js';
import { Button, Refresh } from '../widgets/controls.js';
import { Badge, Card, Empty } from '../widgets/layout.js';
import { EntryContents, MessageRow } from '../widgets/message-row.js';
import { JobId, OutcomeBadge } from '../widgets/states.js';
import { ScheduleRepairs } from './upcoming.js';

const KINDS: Record<Exclude<Match['kind'], 'message'>, string> = {
  listed: "In the queue's list",
  scheduled: 'Scheduled',
  debounced: 'Debounced',
  repeat: 'Repeats',
};

interface MatchesProps {
  readonly stream: string | undefined;
  readonly criteria: Query;
}

export function Matches({ stream, criteria }: MatchesProps): VNode {
  const search = useSearch({ stream, ...criteria });
  const { matches, status, searched, total, trouble } = search;
  const isSearching = status === 'searching';
  const progress = (
    <span class="muted" role="status">
      {progressOf(search)}
    </span>
  );
  const controls = (
    <>
      {(isSearching || status === 'stopped') && (
        <>
          <progress aria-label="Searched" value={searched} max={Math.max(total, 1)} />
          <Button onPress={isSearching ? search.stop : search.goOn}>
            {isSearching ? 'Stop' : 'Search on'}
          </Button>
        </>
      )}
      {!isSearching && <Refresh of={search} />}
    </>
  );
  return (
    <Card title={`${count(matches.length)} found`} beside={progress} controls={controls}>
      {trouble && (
        <p class="note bad" role="alert">
          {isSearching ? withRetryNote(trouble) : trouble}
        </p>
      )}
      {matches.map((match, at) => (
        <Row key={`${match.id || at} ${match.stream}`} match={match} namesStream={!stream} />
      ))}
      {status === 'done' && matches.length === 0 && (
        <Empty title="Nothing matches">
          A finished message is kept only until retention trims it.
        </Empty>
      )}
    </Card>
  );
}

function progressOf({ status, searched, total }: Search): string {
  if (status === 'refused') return '';
  if (status === 'done') return 'The search is complete.';
  const extent = total > 0 ? `${count(searched)} of about ${count(total)}` : '';
  return status === 'searching' ? `Searching… ${extent}` : `Stopped${extent && ` at ${extent}`}.`;
}

function Row({
  match,
  namesStream,
}: {
  readonly match: Match;
  readonly namesStream: boolean;
}): VNode {
  const { stream, id, kind, payload, groups } = match;
  const summary = (
    <>
      {match.time !== undefined && <span class="when">{time(match.time)}</span>}
      {namesStream && <b class="clip name">{stream}</b>}
      <code class="clip">{payload.line}</code>
      <span class="outcomes">
        {kind !== 'message' && <Badge>{KINDS[kind]}</Badge>}
        {groups.map((outcome) => (
          <span key={outcome.group}>
            {outcome.group} <OutcomeBadge outcome={outcome} /> <JobId id={outcome.jobId} />
          </span>
        ))}
      </span>
    </>
  );
  return (
    <MessageRow summary={summary} page={kind === 'message' ? { stream, message: id } : undefined}>
      <EntryContents entry={match} />
      {kind !== 'message' && kind !== 'listed' && (
        <ScheduleRepairs stream={stream} id={id} kind={kind} />
      )}
    </MessageRow>
  );
}
