import type { VNode } from 'preact';
import { count } from '../../../wire/format.js';
import { replaceWith, route } from '../route.js';
import { useRead, whileEmpty } from '../use-read.js';
import { Button, Pager, Refresh } from '../widgets/controls.js';
import { Card, Empty, Loaded, Table, Title } from '../widgets/layout.js';
import { LiveTail } from './live-tail.js';

export function Channels({ isRedisAway }: { readonly isRedisAway: boolean }): VNode {
  const channels = useRead('channels', { after: route().after }, whileEmpty);
  const choose = (pattern: string | undefined): void => replaceWith({ ...route(), pattern });
  const tail = (name: string): void => {
    choose(exactly(name));
    scrollTo(0, 0);
  };
  const controls = (
    <>
      <Pager next={channels.value?.next} />
      <Refresh of={channels} />
    </>
  );
  return (
    <>
      <Title text="Channels" />
      <LiveTail pattern={route().pattern} isRedisAway={isRedisAway} onChoose={choose} />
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
