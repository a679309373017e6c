import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { count } from '../../../wire/format.js';
import type { Cause } from '../../protocol.js';
import { route } from '../route.js';
import { time } from '../time.js';
import { Button, Link } from '../widgets/controls.js';
import { Badge } from '../widgets/layout.js';

/** Few, so that the letters below stay within sight and within reach of the keyboard. */
const AT_FIRST = 4;

/** Each error links to its own letters. */
export function Causes({ causes }: { readonly causes: readonly Cause[] }): VNode {
  const [showsAll, setShowsAll] = useState(false);
  const { stream, tab, group, cause } = route();
  const isChosen = (each: Cause): boolean => each.id === cause && each.group === group;
  const shown = causes.filter((each, at) => showsAll || at < AT_FIRST || isChosen(each));
  return (
    <>
      {shown.map((each) => (
        <div class="cause" key={`${each.id}${each.group}`}>
          <Badge tone="bad">{count(each.count)}</Badge>
          <div class="what">
            <Link
              to={{ stream, tab, group: each.group, cause: each.id }}
              isCurrent={isChosen(each)}
            >
              {each.label}
            </Link>
            <span class="muted">
              {each.group} · {each.reason} · last at {time(each.lastFailedAt)}
            </span>
          </div>
        </div>
      ))}
      {causes.length > AT_FIRST && (
        <p class="note">
          <Button onPress={() => setShowsAll(!showsAll)}>
            {showsAll ? 'Show fewer' : `Show the top ${causes.length}`}
          </Button>
        </p>
      )}
    </>
  );
}
