import type { TailEvent } from '../../protocol.js';
import { urlOf } from '../api.js';
import { fill, h } from '../dom.js';
import { badge, card, code, empty, message, type Tone } from '../widgets.js';

const ROWS = 200;
const RECONNECT_AFTER = 1000;

/** The newest messages of a pattern, as they are published. */
export class LiveTail {
  readonly element: HTMLElement;
  private readonly input: HTMLInputElement = h('input', {
    'aria-label': 'Channel or pattern',
    value: '*',
    required: true,
    spellcheck: 'false',
  });
  private readonly toggle: HTMLElement = h('button', 'primary', 'Start');
  private readonly state: HTMLElement = h('span', { role: 'status' });
  private readonly rows: HTMLElement = h('div', 'tail');
  private source: EventSource | undefined;
  private reconnecting: number | undefined;

  constructor() {
    const form = h('form', 'controls end', this.input, this.toggle);
    form.onsubmit = (event) => {
      event.preventDefault();
      if (this.source) this.stop();
      else this.start(this.input.value);
    };
    this.input.oninput = () => this.stop();
    this.element = card(
      [h('h2', '', 'Live tail'), this.state, form],
      this.rows,
      empty('No messages yet', 'Start a tail of a channel, or of a pattern such as user:*.'),
    );
  }

  start(pattern: string): void {
    this.stop();
    this.input.value = pattern;
    this.toggle.textContent = 'Stop';
    this.toggle.focus();
    fill(this.rows);
    this.show('Connecting', '');
    this.connect(pattern);
  }

  stop(): void {
    if (!this.source) return;
    clearTimeout(this.reconnecting);
    this.source.close();
    this.source = undefined;
    this.toggle.textContent = 'Start';
    this.show('Stopped', '');
  }

  private connect(pattern: string): void {
    const source = new EventSource(urlOf('api/tail', { pattern }));
    this.source = source;
    source.onopen = () => this.show('Listening', 'good');
    source.onmessage = ({ data }: MessageEvent<string>) => this.add(JSON.parse(data) as TailEvent);
    // A browser gives up for good on an error status, such as a proxy's during a deploy.
    source.onerror = () => {
      source.close();
      this.show('Reconnecting, and missing messages', 'bad');
      this.reconnecting = window.setTimeout(() => this.connect(pattern), RECONNECT_AFTER);
    };
  }

  private show(state: string, tone: Tone): void {
    fill(this.state, badge(state, tone));
  }

  private add(event: TailEvent): void {
    this.rows.prepend(
      'notice' in event
        ? h('p', 'note', event.notice)
        : message(
            [
              h('span', 'muted', new Date().toLocaleTimeString()),
              h('b', 'when clip', event.channel),
              h('code', 'clip', event.payload.line),
            ],
            () => [code('Payload', event.payload)],
          ),
    );
    this.rows.children[ROWS]?.remove();
  }
}
