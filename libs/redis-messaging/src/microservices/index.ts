export { RedisStreamsClient } from './client.js';
export { RedisStreamsContext, type TransportMessage } from './context.js';
export type { TransportEvents, TransportServices, TransportStatus } from './link.js';
export type { RedisStreamsClientOptions, RedisStreamsServerOptions } from './options.js';
export { RedisStreamsServer } from './server.js';
