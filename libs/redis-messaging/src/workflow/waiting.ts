import { types } from 'node:util';
import { Children } from './children.js';
import { SignalWaits } from './signal-waits.js';
import { Waits } from './waits.js';
import type { Workflow } from './workflow.js';

const MAX_CAUSES = 10;

/** Every kind of wait, for one run. It is made at the run's first wait. */
export class Waiting {
  readonly waits: Waits;
  readonly signals: SignalWaits;
  private knownChildren: Children | undefined = undefined;

  constructor(private readonly workflow: Workflow) {
    this.waits = new Waits(workflow);
    this.signals = new SignalWaits(workflow, this.waits, workflow.parts.handler.source.keys);
    workflow.causesOf = (error, isDecision) => this.causesOf(error, isDecision);
  }

  get children(): Children {
    const { workflow, waits } = this;
    return (this.knownChildren ??= new Children(workflow, waits, workflow.parts.handler));
  }

  private causesOf(error: unknown, isDecision: boolean): string[] {
    const chain = chainOf(error, MAX_CAUSES);
    const names = [...this.signals.causesOf(chain, isDecision), ...this.children.causesOf(chain)];
    return names.filter((name) => !this.workflow.hasGoneFurther(name));
  }
}

/** An error, its chain of causes, and the members of any `AggregateError` in that chain. */
function chainOf(error: unknown, depth: number): unknown[] {
  if (!types.isNativeError(error) || depth === 0) return [error];
  const { cause, errors } = error as Partial<AggregateError>;
  return [
    error,
    ...(Array.isArray(errors) ? errors : []),
    ...(cause ? chainOf(cause, depth - 1) : []),
  ];
}
