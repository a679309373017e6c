import type { VNode } from 'preact';
import type { GroupState } from '../../../admin/group-state.js';
import type { Totals as Figures } from '../../../admin/triage.js';
import { count } from '../../../wire/format.js';
import { useTotalSamples } from '../history.js';
import { route } from '../route.js';
import { latest } from '../widgets/chart.js';
import { Link } from '../widgets/controls.js';
import { Badge, Fact } from '../widgets/layout.js';
import { GROUP_LOOKS } from '../widgets/states.js';

interface TotalsProps {
  readonly totals: Figures;
}

/** Of every stream, whatever the filter and the page. */
export function Totals({ totals, at }: TotalsProps & { readonly at: number }): VNode {
  const { lag, pending, deadLetters } = totals;
  return (
    <dl class="tiles">
      <Fact label="Throughput">{latest(useTotalSamples(totals, at), 'rate')}</Fact>
      <Fact label="Lag">{count(lag)}</Fact>
      <Fact label="Pending">{count(pending)}</Fact>
      <Fact label="Dead letters" tone={deadLetters > 0 ? 'bad' : undefined}>
        {count(deadLetters)}
      </Fact>
    </dl>
  );
}

/** How many groups are in each state. Each count filters the overview, and a second press undoes that. */
export function StateCounts({ totals: { groups } }: TotalsProps): VNode {
  const { filter } = route();
  const states = (Object.keys(GROUP_LOOKS) as GroupState[]).filter((state) => groups[state] > 0);
  return (
    <nav class="controls states" aria-label="Groups by state">
      {states.map((state) => {
        const [label, tone] = GROUP_LOOKS[state];
        const isChosen = filter === state;
        return (
          <Link key={state} to={isChosen ? {} : { filter: state }} isCurrent={isChosen}>
            <Badge tone={tone}>
              {count(groups[state])} {label.toLowerCase()}
            </Badge>
          </Link>
        );
      })}
    </nav>
  );
}
