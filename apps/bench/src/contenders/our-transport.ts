import { RedisStreamsClient, RedisStreamsServer } from 'nestjs-redis-messaging/microservices';
import { type Contender, GROUP } from './contender.js';
import { emitting, sending, type Transporter } from './microservice.js';

const streams: Transporter = {
  client: ({ host, port }) => new RedisStreamsClient({ connection: { host, port } }),
  server: ({ host, port }) => ({
    strategy: new RedisStreamsServer({ connection: { host, port }, group: GROUP }),
  }),
};

export const emits: Contender = emitting(streams);
export const sends: Contender = sending(streams);
