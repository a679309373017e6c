import type { VNode } from 'preact';
import { exactDuration, plural } from '../../../wire/format.js';
import { REPEAT_STREAM_PREFIX } from '../../../wire/keys.js';
import type { Upcoming as Schedule } from '../../protocol.js';
import { cancelSchedule, runRepeat } from '../actions/messages.js';
import { route } from '../route.js';
import { dueIn, time } from '../time.js';
import { useRead, whileEmpty } from '../use-read.js';
import { Link, Pager, Refresh, Repair } from '../widgets/controls.js';
import { Badge, Card, Empty, Fact, Loaded } from '../widgets/layout.js';
import { EntryContents, MessageRow } from '../widgets/message-row.js';

/** Of the stream in the address, or else of all. */
export function Upcoming(): VNode {
  const { stream, after } = route();
  const upcoming = useRead('upcoming', { stream, after }, whileEmpty);
  const { total, next } = upcoming.value ?? {};
  const controls = (
    <>
      <Pager next={next} />
      <Refresh of={upcoming} />
    </>
  );
  const beside = <span class="muted">{total ? plural(total, 'message') : ''}</span>;
  const none = total ? (
    <Empty title="None left here">Earlier pages have them all.</Empty>
  ) : (
    <Empty title="Nothing is to come">Scheduled, debounced and repeating messages show here.</Empty>
  );
  return (
    <Card title="Soonest first" beside={beside} controls={controls}>
      <Loaded from={upcoming}>
        {({ items }) =>
          items.length === 0
            ? none
            : items.map((schedule) => (
                <Row
                  key={`${schedule.id} ${schedule.stream}`}
                  schedule={schedule}
                  namesStream={!stream}
                />
              ))
        }
      </Loaded>
    </Card>
  );
}

function Row({
  schedule,
  namesStream,
}: {
  readonly schedule: Schedule;
  readonly namesStream: boolean;
}): VNode {
  const { stream, id, kind, name, dueAt, recurrence, payload } = schedule;
  const summary = (
    <>
      <span class="when">{dueAt === undefined ? 'Being stored' : time(dueAt)}</span>
      <span class="due">{dueAt !== undefined && dueIn(dueAt)}</span>
      {namesStream && <b class="clip name">{stream}</b>}
      <code class="clip">{payload.line}</code>
      {name && <span class="clip name">{name}</span>}
      <Badge>{recurrence ? describe(recurrence) : kind}</Badge>
    </>
  );
  return (
    <MessageRow summary={summary}>
      <EntryContents entry={schedule}>
        <Fact label="Schedule">{id}</Fact>
        <Fact label={kind === 'repeat' ? 'Name' : 'Debounce key'}>{name}</Fact>
      </EntryContents>
      <ScheduleRepairs stream={stream} id={id} kind={kind} />
    </MessageRow>
  );
}

type RepairsProps = Pick<Schedule, 'stream' | 'id' | 'kind'>;

export function ScheduleRepairs({ stream, id, kind }: RepairsProps): VNode {
  return (
    <div class="controls">
      {kind === 'repeat' && <Repair onPress={() => runRepeat({ stream, id })}>Run now…</Repair>}
      {stream.startsWith(REPEAT_STREAM_PREFIX) ? (
        <p class="muted">
          The app's code makes this repeat. To stop it, <Link to={{ stream }}>pause its group</Link>
          .
        </p>
      ) : (
        <Repair onPress={() => cancelSchedule({ stream, id })} kind="danger">
          Call off…
        </Repair>
      )}
    </div>
  );
}

function describe(recurrence: NonNullable<Schedule['recurrence']>): string {
  if ('every' in recurrence) return `every ${exactDuration(recurrence.every)}`;
  return `${recurrence.cron} ${recurrence.timeZone}`;
}
