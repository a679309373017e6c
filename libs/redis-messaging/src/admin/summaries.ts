// What the dashboard and the command line both show. The browser's bundle includes this file.
import type { GroupDetails } from './stream-stats.js';
import type { OpenWait, SignalName } from './timeline.js';

/**
 * Whether a group's versions are worth showing. If they are all 1, the handler probably sets no
 * `version`.
 */
export function hasVersions({ versions, consumerList }: GroupDetails): boolean {
  return (
    Object.keys(versions).some((version) => version !== '1') ||
    consumerList.some(({ version }) => version > 1)
  );
}

interface Waits {
  readonly waits?: readonly Pick<OpenWait, 'name' | 'kind'>[] | undefined;
  readonly waitsFor?: readonly SignalName[] | undefined;
}

/** What a suspended message waits for, such as `packed for 8412, cool-off (sleep)`. */
export function waitsInWords({ waits = [], waitsFor = [] }: Waits): string {
  const others = waits.filter(({ kind }) => kind !== 'signal');
  return [
    ...waitsFor.map(({ name, id }) => `${name} for ${id}`),
    ...others.map(({ name, kind }) => `${name} (${kind === 'step' ? 'retry' : kind})`),
  ].join(', ');
}

/** What a move back says of the dead letters that it passes over. */
export function deadLettersLeft(count: number): string {
  return `${count} dead letter(s) are not replayed. Redrive them to run them again.`;
}
