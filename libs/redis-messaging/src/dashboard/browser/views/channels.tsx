import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { count } from '../../../wire/format.js';
import { route } from '../route.js';
import { useRead, whileEmpty } from '../use-read.js';
import { Button, Pager, Refresh } from '../widgets/controls.js';
import { Card, Empty, Loaded, Table, Title } from '../widgets/layout.js';
import { LiveTail, type TailChoice } from './live-tail.js';

export function Channels({ isRedisAway }: { readonly isRedisAway: boolean }): VNode {
  const channels = useRead('channels', { after: route().after }, whileEmpty);
  const [choice, choose] = useState<TailChoice>({ pattern: '*', isOn: false });
  const tail = (name: string): void => {
    choose({ pattern: exactly(name), isOn: true });
    scrollTo(0, 0);
  };
  const controls = (
    <>
      <Pager next={channels.value?.next} />
      <Refresh />
    </>
  );
  return (
    <>
      <Title text="Channels" />
      <LiveTail choice={choice} isRedisAway={isRedisAway} onChoose={choose} />
      <Card title="Active channels" controls={controls}>
        <Loaded from={channels}>
          {({ items }) =>
            items.length === 0 ? (
              <Empty title="No channel has a subscriber">
                Redis lists only channels that are subscribed by name, not by pattern.
              </Empty>
            ) : (
              <Table
                kind="channels"
                headings={['Channel', 'Subscribers', 'Watch']}
                rows={items.map(({ name, subscribers }) => ({
                  key: name,
                  cells: [
                    <code>{name}</code>,
                    count(subscribers),
                    <Button onPress={() => tail(name)}>Tail</Button>,
                  ],
                }))}
              />
            )
          }
        </Loaded>
      </Card>
    </>
  );
}

/** The pattern that matches only this name. In brackets, a space at either end survives trimming. */
function exactly(name: string): string {
  return name.replace(/[*?[\]\\]/g, '\\$&').replace(/^\s|\s$/g, '[$&]');
}
