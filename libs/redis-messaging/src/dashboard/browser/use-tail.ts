import { useLayoutEffect, useState } from 'preact/hooks';
import type { TailEvent, TailLine, TailStatus } from '../protocol.js';
import { urlOf } from './api.js';

export type Line = TailLine & { readonly id: number; readonly at: number };

export interface Tail {
  readonly status: TailStatus | 'connecting' | 'reconnecting';
  /** Newest first. */
  readonly lines: readonly Line[];
}

const LINES = 200;
const RECONNECT_MS = 1000;
/** Drawing once for each message would freeze the page on a busy channel. */
const DRAW_MS = 100;

/** The newest messages of a pattern, as they are published. They stay once `pattern` is gone. */
export function useTail(pattern: string | undefined): Tail {
  const [status, setStatus] = useState<Tail['status']>('connecting');
  const [lines, setLines] = useState<readonly Line[]>([]);

  useLayoutEffect(() => {
    if (pattern === undefined) return undefined;
    let source: EventSource;
    let reconnecting: number | undefined;
    let drawing: number | undefined;
    let newest: readonly Line[] = [];
    let id = 0;
    const draw = (): void => {
      drawing = undefined;
      setLines(newest);
    };
    const receive = (event: TailEvent): void => {
      if ('status' in event) return setStatus(event.status);
      newest = [{ ...event, id: id++, at: Date.now() }, ...newest.slice(0, LINES - 1)];
      drawing ??= window.setTimeout(draw, DRAW_MS);
    };
    const connect = (): void => {
      source = new EventSource(urlOf('tail', { pattern }));
      source.onmessage = ({ data }: MessageEvent<string>) => receive(JSON.parse(data) as TailEvent);
      source.onopen = () => {
        if (reconnecting)
          receive({ notice: 'The app was out of reach, so messages may be missing here.' });
        setStatus('connecting');
      };
      // A browser gives up for good on an error status, such as a proxy's during a deploy.
      source.onerror = () => {
        source.close();
        setStatus('reconnecting');
        reconnecting = window.setTimeout(connect, RECONNECT_MS);
      };
    };
    setStatus('connecting');
    setLines([]);
    connect();
    return () => {
      clearTimeout(reconnecting);
      clearTimeout(drawing);
      source.close();
    };
  }, [pattern]);

  return { status, lines };
}
