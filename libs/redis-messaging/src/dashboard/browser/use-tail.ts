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

/** The newest messages of a pattern, as they are published. They stay once `pattern` is gone. */
export function useTail(pattern: string | undefined): Tail {
  const [status, setStatus] = useState<Tail['status']>('connecting');
  const [lines, setLines] = useState<readonly Line[]>([]);

  useLayoutEffect(() => {
    if (pattern === undefined) return undefined;
    let source: EventSource;
    let reconnecting: number | undefined;
    let id = 0;
    const receive = (event: TailEvent): void => {
      if ('status' in event) return setStatus(event.status);
      const line = { ...event, id: id++, at: Date.now() };
      setLines((older) => [line, ...older.slice(0, LINES - 1)]);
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
      source.close();
    };
  }, [pattern]);

  return { status, lines };
}
