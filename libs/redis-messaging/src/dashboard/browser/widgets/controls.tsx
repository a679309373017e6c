import type { ComponentChildren, VNode } from 'preact';
import { useLayoutEffect, useState } from 'preact/hooks';
import { duration } from '../../../wire/format.js';
import { isReadOnly, type Query } from '../api.js';
import { goTo, linkTo, route } from '../route.js';
import { type Reading, refresh } from '../use-read.js';

interface ButtonProps {
  readonly onPress: () => unknown;
  readonly kind?: 'primary' | 'danger' | 'skip';
  readonly children: ComponentChildren;
}

export function Button({ onPress, kind, children }: ButtonProps): VNode {
  return (
    // The second click of a double click would repeat the action, or hit what has taken its place.
    <button type="button" class={kind} onClick={({ detail }) => detail < 2 && void onPress()}>
      {children}
    </button>
  );
}

/** A button that changes something. A read-only dashboard has none. */
export function Repair(props: ButtonProps): VNode | null {
  return isReadOnly ? null : <Button {...props} />;
}

/** For a list or a message. One that holds still says how old it is. */
export function Refresh({
  of: { at, isLive },
}: {
  readonly of: Omit<Reading<never>, 'value'>;
}): VNode {
  const now = useClock();
  const age = at && (now - at < 2000 ? 'Read just now' : `Read ${duration(now - at)} ago`);
  return (
    <>
      <span class="age muted">{isLive ? 'Updates by itself' : age}</span>
      <Button onPress={refresh}>Refresh</Button>
    </>
  );
}

function useClock(): number {
  const [now, setNow] = useState(Date.now);
  useLayoutEffect(() => {
    const timer = setInterval(() => setNow(Date.now()), 1000);
    return () => clearInterval(timer);
  }, []);
  return now;
}

interface FilterProps {
  /** The part of the address that it sets. */
  readonly name: string;
  readonly label: string;
  readonly choices: readonly (readonly [value: string | undefined, label: string])[];
  /** What the links must keep, and the address doesn't say yet. */
  readonly pinned?: Query;
}

/** Links that narrow a list. */
export function Filter({ name, label, choices, pinned }: FilterProps): VNode {
  const here: Query = { ...route(), ...pinned, after: undefined };
  return (
    <nav class="choices" aria-label={label}>
      <span class="muted">{label}</span>
      {choices.map(([value, text]) => (
        <Link key={value ?? ''} to={{ ...here, [name]: value }} isCurrent={here[name] === value}>
          {text}
        </Link>
      ))}
    </nav>
  );
}

interface LinkProps {
  readonly to: Query;
  readonly isCurrent?: boolean;
  readonly children: ComponentChildren;
}

export function Link({ to, isCurrent, children }: LinkProps): VNode {
  return (
    <a href={linkTo(to)} aria-current={isCurrent ? 'page' : undefined}>
      {children}
    </a>
  );
}

interface PagerProps {
  readonly next: string | undefined;
  /** What the next page must keep, and the address doesn't say yet. */
  readonly pinned?: Query;
}

/** It goes above its list, where a keyboard reaches it first. */
export function Pager({ next, pinned }: PagerProps): VNode | null {
  const here = { ...route(), ...pinned };
  if (!next && !here.after) return null;
  return (
    <nav class="pager" aria-label="Pages">
      {here.after && <Link to={{ ...here, after: undefined }}>← First page</Link>}
      {next && <Link to={{ ...here, after: next }}>Next page →</Link>}
    </nav>
  );
}

interface GroupChoiceProps {
  readonly chosen: string | undefined;
  readonly choices: readonly (readonly [group: string, label: string])[];
}

/** Narrows the view to one group. The group '' stands for all. */
export function GroupChoice({ chosen = '', choices }: GroupChoiceProps): VNode {
  const { stream, tab } = route();
  const isListed = choices.some(([group]) => group === chosen);
  return (
    <select
      aria-label="Group"
      value={chosen}
      onChange={({ currentTarget }) =>
        goTo({ stream, tab, group: currentTarget.value || undefined })
      }
    >
      {choices.map(([group, label]) => (
        <option key={group} value={group}>
          {label}
        </option>
      ))}
      {!isListed && <option value={chosen}>{chosen}</option>}
    </select>
  );
}
