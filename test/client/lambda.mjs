// Stands in for a Lambda: one client for the life of the process, and an IPC message for each invocation.
import { createMessaging, defineStream } from 'nestjs-redis-messaging/client';

const Orders = defineStream('orders');
const messaging = createMessaging({
  connection: { url: process.env.REDIS_URL, socketTimeout: 2000 },
});

async function handle({ orders, isLast }) {
  const { streams, close } = await messaging;
  const ids = await Promise.all(orders.map((order) => streams.add(Orders, order)));
  if (isLast) await close();
  return ids;
}

process.on('message', (event) => {
  void handle(event).then((ids) => process.send(ids, () => event.isLast && process.disconnect()));
});
