import { type ComponentChildren, Fragment, type VNode } from 'preact';
import type { Reading } from '../use-read.js';

export type Tone = 'good' | 'warn' | 'bad' | undefined;

interface Parent {
  readonly children?: ComponentChildren;
}

export function Badge({ tone, children }: Parent & { readonly tone?: Tone }): VNode {
  return <span class={`badge ${tone ?? ''}`}>{children}</span>;
}

/** One term of a `<dl>`. It is left out where it has no value. */
export function Fact(
  props: Parent & { readonly label: string; readonly tone?: Tone },
): VNode | null {
  const { label, tone, children } = props;
  if (children === undefined || children === false || children === '') return null;
  return (
    <div class={tone}>
      <dt>{label}</dt>
      <dd>{children}</dd>
    </div>
  );
}

export function Title({ text, children }: Parent & { readonly text: string }): VNode {
  return (
    <header class="title">
      <h1>{text}</h1>
      {children}
    </header>
  );
}

interface CardProps extends Parent {
  readonly title: ComponentChildren;
  readonly beside?: ComponentChildren;
  readonly controls?: ComponentChildren;
}

export function Card({ title, beside, controls, children }: CardProps): VNode {
  return (
    <section class="card">
      <header>
        <h2>{title}</h2>
        {beside}
        <div class="controls end">{controls}</div>
      </header>
      {children}
    </section>
  );
}

export function Empty({ title, children }: Parent & { readonly title: string }): VNode {
  return (
    <div class="empty">
      <b>{title}</b>
      <p>{children}</p>
    </div>
  );
}

interface LoadedProps<Value> {
  readonly from: Reading<Value>;
  readonly children: (value: Value) => ComponentChildren;
}

/** Shows a value once it is there, and until then why it isn't. */
export function Loaded<Value>({ from: { value, trouble }, children }: LoadedProps<Value>): VNode {
  if (value === undefined) return <Missing trouble={trouble} />;
  return (
    <>
      {trouble && <p class="note bad">This may be out of date. {trouble}</p>}
      {children(value)}
    </>
  );
}

export function Missing({ trouble }: { readonly trouble: string | undefined }): VNode {
  if (!trouble) return <p class="empty">Loading…</p>;
  return <Empty title="This could not be loaded">{trouble}</Empty>;
}

interface TableRow {
  /** With it, a focused button never comes to stand for another row. */
  readonly key: string;
  readonly cells: ComponentChildren[];
  /** A line below the cells. */
  readonly note?: ComponentChildren;
}

interface TableProps {
  readonly kind: string;
  readonly headings: readonly string[];
  readonly rows: readonly TableRow[];
}

/** Each cell carries its heading, which a narrow screen shows beside it. */
export function Table({ kind, headings, rows }: TableProps): VNode {
  return (
    <table class={kind}>
      <thead>
        <tr>
          {headings.map((heading) => (
            <th key={heading} scope="col">
              {heading}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map(({ key, cells, note }) => (
          <Fragment key={key}>
            <tr>
              {headings.map((heading, at) => (
                <td key={heading} data-label={heading}>
                  {cells[at]}
                </td>
              ))}
            </tr>
            {note && (
              <tr class="reason">
                <td colSpan={headings.length}>{note}</td>
              </tr>
            )}
          </Fragment>
        ))}
      </tbody>
    </table>
  );
}
