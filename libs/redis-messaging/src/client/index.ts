export * from '../engine-api.js';
export type { ClientLogger, ClientOptions } from './client-options.js';
export { createMessaging } from './create-messaging.js';
export type { MessagingClient } from './messaging-client.js';
