export { type DeliverBroadcastOptions, deliverBroadcast } from './deliver-broadcast.js';
export { deliver, type DeliverOptions } from './deliver.js';
export type { DeliveryOutcome } from './delivery-outcome.js';
export {
  type AdvanceOptions,
  type SettledOptions,
  TestMessaging,
  type TestMessagingOptions,
} from './test-messaging.js';
export type { WaitingMessage } from './waiting.js';
