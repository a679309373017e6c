import { ClientProxyFactory, type RedisOptions, Transport } from '@nestjs/microservices';
import type { Contender, Setup } from './contender.js';
import { emitting, sending, type Transporter } from './microservice.js';
import { subscribed } from './subscribed.js';

const optionsOf = ({ host, port, settings }: Setup): RedisOptions => ({
  transport: Transport.REDIS,
  options: { host, port, enableAutoPipelining: settings.autoPipelining ?? false },
});

/** Nest's own Redis transport. */
const redis: Transporter = {
  client: (setup) => ClientProxyFactory.create(optionsOf(setup)),
  server: optionsOf,
  ready: subscribed,
};

export const transport: Contender = emitting(redis);
export const transportRequests: Contender = sending(redis);
