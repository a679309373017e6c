import type { ComponentChildren, VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Failure } from '../../../wire/failure.js';
import { errorLine } from '../../../wire/format.js';
import type { Entry, Shown } from '../../protocol.js';
import type { Query } from '../api.js';
import { Link } from './controls.js';
import { Badge, Fact } from './layout.js';

interface RowProps {
  readonly summary: ComponentChildren;
  readonly checkbox?: ComponentChildren;
  /** The place of the message's own page. */
  readonly page?: Query | undefined;
  readonly children: ComponentChildren;
}

/** A row that opens. Its inside is drawn only then, since most are never opened. */
export function MessageRow({ summary, checkbox, page, children }: RowProps): VNode {
  const [isOpen, setOpen] = useState(false);
  return (
    <div class="row">
      {checkbox}
      <details onToggle={({ currentTarget }) => setOpen(currentTarget.open)}>
        <summary>{summary}</summary>
        {isOpen && <div class="inside">{children}</div>}
      </details>
      {page && (
        <Link to={page}>
          <code>{page.message}</code>
        </Link>
      )}
    </div>
  );
}

interface CodeProps {
  readonly label: string;
  readonly value: Omit<Shown, 'line'> | undefined;
}

/** It is left out where it has no value. */
export function Code({ label, value }: CodeProps): VNode | null {
  if (!value) return null;
  return (
    <div class="code">
      <h3>
        {label}
        {value.isText && <Badge>Text</Badge>}
        {value.isCut && <Badge tone="warn">Shortened</Badge>}
      </h3>
      <pre tabIndex={0}>{value.text}</pre>
    </div>
  );
}

interface ContentsProps {
  readonly entry: Entry;
  /** Facts to show before its own. */
  readonly children?: ComponentChildren;
}

export function EntryContents({ entry, children }: ContentsProps): VNode {
  return (
    <>
      <dl class="facts">
        {children}
        <Fact label="Type">{entry.type}</Fact>
        <Fact label="Key">{entry.key}</Fact>
        <Fact label="Tenant">{entry.tenant}</Fact>
      </dl>
      <Code label="Payload" value={entry.payload} />
      <Code label="Headers" value={entry.headers} />
    </>
  );
}

export function Stack({ error }: { readonly error: Failure }): VNode {
  const { stack = '', message, cause } = error;
  const text = stack && stack.includes(message) && !cause ? stack : `${errorLine(error)}\n${stack}`;
  return <Code label="Error" value={{ text: text.trimEnd(), isCut: false }} />;
}
