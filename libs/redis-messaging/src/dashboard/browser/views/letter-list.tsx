import type { ComponentChildren, VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { StreamDetails } from '../../../admin/stream-stats.js';
import { count, errorLine } from '../../../wire/format.js';
import type { Letter } from '../../protocol.js';
import type { Letters } from '../actions/letters.js';
import { sayProblem } from '../actions/toast.js';
import { isReadOnly } from '../api.js';
import { route } from '../route.js';
import { time } from '../time.js';
import { once, useRead } from '../use-read.js';
import { Button, Filter, Link, Pager } from '../widgets/controls.js';
import { Badge, Card, Empty, Fact, Loaded } from '../widgets/layout.js';
import { Code, EntryContents, MessageRow, Stack } from '../widgets/message-row.js';
import { LetterRepairs } from './letter-repairs.js';

/** The ids travel in the address, and nginx takes none over 8 KB. */
const MOST_SELECTED = 250;
const KINDS = [
  [undefined, 'Every letter'],
  ['true', 'Steps still stand'],
] as const;

export function LetterList({ stream }: { readonly stream: StreamDetails }): VNode {
  const { tab, group, cause, unsettled, after } = route();
  const filter = { stream: stream.name, group, cause, unsettled };
  const letters = useRead('letters', { ...filter, after }, once);
  const [selected, setSelected] = useState<readonly string[]>([]);
  const ids = letters.value?.items.map(({ id }) => id) ?? [];

  const select = (changed: readonly string[], isOn: boolean): void => {
    const others = selected.filter((id) => !changed.includes(id));
    const wanted = isOn ? [...others, ...changed] : others;
    if (wanted.length > MOST_SELECTED)
      sayProblem(`Select ${MOST_SELECTED} letters at most, or act on all with one error.`);
    setSelected(wanted.slice(0, MOST_SELECTED));
  };
  const checkbox = (label: string, own: readonly string[]): VNode | false =>
    !isReadOnly && (
      <label class="check">
        <input
          type="checkbox"
          aria-label={label}
          checked={own.length > 0 && own.every((id) => selected.includes(id))}
          onChange={({ currentTarget }) => select(own, currentTarget.checked)}
        />
      </label>
    );
  const repair = async (
    run: (letters: Letters) => Promise<boolean>,
    only?: readonly string[],
  ): Promise<void> => {
    if (!(await run({ ...filter, ids: only }))) return;
    setSelected((before) => before.filter((id) => only && !only.includes(id)));
  };
  const repairs = (scope: string, only?: readonly string[]): VNode => (
    // With the key, a focused button never goes from a few letters to all.
    <LetterRepairs
      key={scope}
      scope={scope}
      hasSteps={Boolean(unsettled)}
      run={(action) => repair(action, only)}
    />
  );

  const title = cause ? 'Letters with this error' : group ? `Letters of ${group}` : 'All letters';
  return (
    <Card
      title={title}
      beside={cause && <Link to={{ stream: stream.name, tab, group }}>Show every error</Link>}
      controls={
        <>
          <Pager next={letters.value?.next} />
          <Filter name="unsettled" label="Show" choices={KINDS} />
        </>
      }
    >
      {!isReadOnly && (ids.length > 0 || selected.length > 0) && (
        <div class="toolbar">
          {checkbox('Select all on this page', ids)}
          {selected.length > 0
            ? repairs(` ${selected.length} selected`, selected)
            : repairs(' all…')}
          {selected.length > 0 && <Button onPress={() => setSelected([])}>Clear selection</Button>}
        </div>
      )}
      <Loaded from={letters}>
        {({ items }) =>
          items.length === 0 ? (
            <Empty title="None left here">Other errors, filters or pages may have letters.</Empty>
          ) : (
            items.map((letter) => (
              <LetterRow
                key={letter.id}
                stream={stream}
                letter={letter}
                checkbox={checkbox(`Select ${letter.messageId} of ${letter.group}`, [letter.id])}
                onRepair={(action) => repair(action, [letter.id])}
              />
            ))
          )
        }
      </Loaded>
    </Card>
  );
}

interface LetterRowProps {
  readonly stream: StreamDetails;
  readonly letter: Letter;
  readonly checkbox: ComponentChildren;
  readonly onRepair: (action: (letters: Letters) => Promise<boolean>) => unknown;
}

function LetterRow({ stream, letter, checkbox, onRepair }: LetterRowProps): VNode {
  const { payload, error, group, reason, notUndone } = letter;
  const isOrphan = !stream.groups.some(({ name }) => name === group);
  const summary = (
    <>
      <span class="when">{time(letter.failedAt)}</span>
      <code class="clip">{payload.line}</code>
      <span class="clip muted">{errorLine(error)}</span>
      {notUndone.length > 0 && <Badge tone="warn">Steps stand</Badge>}
    </>
  );
  const page = { stream: stream.name, message: letter.messageId, group };
  return (
    <MessageRow summary={summary} checkbox={checkbox} page={page}>
      <EntryContents entry={letter}>
        <Fact label="Letter">{letter.id}</Fact>
        <Fact label="Group">{group}</Fact>
        <Fact label="Reason">{letter.reason}</Fact>
        <Fact label="Attempts">{count(letter.attempts)}</Fact>
        <Fact label="Version">{letter.version}</Fact>
        <Fact label="Undone">{letter.undone.join(', ')}</Fact>
        <Fact label="Not undone">{letter.notUndone.join(', ')}</Fact>
      </EntryContents>
      <Code label="Steps" value={letter.steps} />
      <Stack error={error} />
      {isOrphan && <p class="problem">Its group was removed, so it can only be discarded.</p>}
      <LetterRepairs
        hasSteps={notUndone.length > 0}
        reason={reason}
        isOrphan={isOrphan}
        run={onRepair}
      />
    </MessageRow>
  );
}
