import type { VNode } from 'preact';
import { discard, goOn, type Letters, redrive, undo } from '../actions/letters.js';
import { Repair } from '../widgets/controls.js';

type Action = (letters: Letters) => Promise<boolean>;

interface RepairsProps {
  /** Ends each label, as in " 3 selected". */
  readonly scope?: string;
  /** Whether the letters have steps that still stand. */
  readonly hasSteps: boolean;
  /** Why a single letter was given up. */
  readonly reason?: string | undefined;
  /** Its group was removed. */
  readonly isOrphan?: boolean;
  readonly run: (action: Action) => unknown;
}

/** Only the repairs that can work on the letters. */
export function LetterRepairs({
  scope = '',
  hasSteps,
  reason,
  isOrphan,
  run,
}: RepairsProps): VNode {
  const canRun = !isOrphan && reason !== 'trimmed';
  // A cancelled message never goes forward again.
  const forward = reason === 'cancelled' ? 'Try the undo again' : 'Go on';
  return (
    <div class="controls">
      {canRun && !hasSteps && <Repair onPress={() => run(redrive)}>Redrive{scope}</Repair>}
      {canRun && hasSteps && (
        <>
          <Repair onPress={() => run((letters) => goOn(letters, forward))}>
            {forward}
            {scope || '…'}
          </Repair>
          <Repair onPress={() => run(undo)} kind="danger">
            Undo{scope || '…'}
          </Repair>
        </>
      )}
      <Repair onPress={() => run(discard)} kind="danger">
        Discard{scope}
      </Repair>
    </div>
  );
}
